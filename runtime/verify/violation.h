#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string_view>

#include "machine/isa/limits.h"

namespace cimc::inline runtime {

/// A rule that a program breaks. The verifier adds the place, and makes an Error of it.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn, gnu::cold]] void violate(fmt::format_string<const Args&...> cause,
                                     const Args&... args) {
  throw Violation(fmt::format(cause, args...));
}

template <class... Args>
void require(bool holds, fmt::format_string<const Args&...> cause, const Args&... args) {
  if (!holds) violate(cause, args...);
}

inline void require_within(std::string_view what, int64_t value, int64_t least,
                           int64_t most = kMaxNumber) {
  require(least <= value && value <= most, "{} is {}, outside {} to {}", what, value, least, most);
}

inline void require_index(std::string_view what, int64_t index, size_t count) {
  require(static_cast<size_t>(index) < count, "there is no {} {}, only {}", what, index, count);
}

/// Runs `check`, and puts `place()` before the cause of any violation.
void within(auto place, auto check) {
  try {
    check();
  } catch (const Violation& violation) {
    violate("{}: {}", place(), violation.what());
  }
}

/// The product of numbers that are not negative. Past every limit it stops growing.
inline int64_t capped_product(std::initializer_list<int64_t> factors) {
  constexpr int64_t kCap = int64_t{1} << 56;
  int64_t product = 1;
  for (const int64_t factor : factors) {
    if (__builtin_mul_overflow(product, factor, &product) || product > kCap) product = kCap;
  }
  return product;
}

}  // namespace cimc::inline runtime
