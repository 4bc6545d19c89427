#pragma once

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace cimc::inline support {

/// Bad input. Reads as "WHERE: CAUSE; REMEDY", where WHERE names the file, node or option.
class Error : public std::runtime_error {
 public:
  Error(std::string_view where, std::string_view cause, std::string_view remedy);
};

/// Reports a bug of ours, as a std::logic_error.
[[noreturn]] void internal_error(std::string_view what,
                                 std::source_location at = std::source_location::current());

/// An assertion that stays on in release builds.
inline void ensure(bool holds, std::string_view what,
                   std::source_location at = std::source_location::current()) {
  if (!holds) internal_error(what, at);
}

}  // namespace cimc::inline support
