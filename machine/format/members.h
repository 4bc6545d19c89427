#pragma once

#include <cstddef>
#include <utility>

namespace cimc::inline machine {

template <size_t>
struct AnyMember {
  template <class T>
  operator T() const;
};

template <class T, size_t... kIndex>
constexpr bool takes_members(std::index_sequence<kIndex...>) {
  return requires { T{AnyMember<kIndex>{}...}; };
}

/// Whether a struct has just so many members. Code that stores it asserts this, so that a new
/// member cannot be left out unnoticed.
template <class T, size_t kCount>
inline constexpr bool kHasMembers = takes_members<T>(std::make_index_sequence<kCount>()) &&
                                    !takes_members<T>(std::make_index_sequence<kCount + 1>());

}  // namespace cimc::inline machine
