#pragma once

#include <algorithm>
#include <cstdint>

namespace cimc::inline support {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

/// Always half-open, whether it holds rows, addresses or lifetimes.
struct Range {
  int64_t begin = 0, end = 0;

  constexpr int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool contains(int64_t i) const { return begin <= i && i < end; }
  constexpr bool contains(Range other) const { return begin <= other.begin && other.end <= end; }
  constexpr Range shifted(int64_t by) const { return {begin + by, end + by}; }
  auto operator<=>(const Range&) const = default;
};

constexpr Range intersect(Range a, Range b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}
constexpr bool overlap(Range a, Range b) { return !intersect(a, b).empty(); }

/// The smallest range that holds both.
constexpr Range hull(Range a, Range b) {
  if (a.empty()) return b;
  if (b.empty()) return a;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

/// A part of a feature map.
struct Box {
  Range rows, cols, channels;

  constexpr int64_t size() const { return rows.size() * cols.size() * channels.size(); }
  bool operator==(const Box&) const = default;
};

/// The size of a feature map, in the order that it is stored.
struct Extent {
  int64_t images = 1, rows = 1, cols = 1, channels = 1;

  constexpr int64_t size() const { return images * rows * cols * channels; }
  constexpr Box box() const { return {{0, rows}, {0, cols}, {0, channels}}; }
  bool operator==(const Extent&) const = default;
};

/// One axis of a sliding window. The far padding follows from the size of the output.
struct Window {
  int64_t kernel = 1, stride = 1, dilation = 1, pad_before = 0;

  constexpr int64_t span() const { return (kernel - 1) * dilation + 1; }
  bool operator==(const Window&) const = default;
};

/// The span of inputs that a non-empty `out` reads. Whatever lies outside the tensor is padding.
constexpr Range footprint(Range out, Window w) {
  return {out.begin * w.stride - w.pad_before, (out.end - 1) * w.stride - w.pad_before + w.span()};
}

}  // namespace cimc::inline support
