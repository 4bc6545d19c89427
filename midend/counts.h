#pragma once

// The round numbers that the searches step through.

#include <cstdint>
#include <vector>

#include "support/range.h"

namespace cimc::inline midend {

constexpr double ratio(int64_t a, int64_t b) {
  return static_cast<double>(a) / static_cast<double>(b);
}

/// Part `index` of `size` things cut into `count` nearly equal parts.
constexpr Range even_part(int64_t size, int64_t count, int64_t index) {
  return {size * index / count, size * (index + 1) / count};
}

/// Part `index` of `size` things cut into parts of `each`.
constexpr Range nth_part(int64_t size, int64_t each, int64_t index) {
  return {std::min(index * each, size), std::min((index + 1) * each, size)};
}

/// The next in 1, 2, 3, 4, 6, 8, 12, 16, 24...
constexpr int64_t next_count(int64_t count) {
  if (count == 1) return 2;
  return count % 3 == 0 ? count / 3 * 4 : count / 2 * 3;
}

/// Those counts below `most`, and then `most` itself.
inline std::vector<int64_t> counts_up_to(int64_t most) {
  std::vector<int64_t> counts;
  for (int64_t count = 1; count < most; count = next_count(count)) counts.push_back(count);
  counts.push_back(most);
  return counts;
}

}  // namespace cimc::inline midend
