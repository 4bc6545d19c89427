#pragma once

#include <algorithm>
#include <limits>
#include <vector>

namespace cimc::inline frontend {

/// A closed interval of real numbers.
struct Span {
  float low = 0, high = 0;

  static constexpr float kInfinity = std::numeric_limits<float>::infinity();
  static constexpr Span all() { return {-kInfinity, kInfinity}; }
  static constexpr Span none() { return {kInfinity, -kInfinity}; }

  constexpr float width() const { return high - low; }
  constexpr float magnitude() const { return std::max(-low, high); }
  /// The nearest point or span inside this one.
  constexpr float clamp(float x) const { return std::min(std::max(x, low), high); }
  constexpr Span clamp(Span other) const { return {clamp(other.low), clamp(other.high)}; }
  constexpr Span widened(float by) const { return {low - by, high + by}; }
  constexpr Span shifted(float by) const { return {low + by, high + by}; }
  constexpr Span scaled(float by) const { return {low * by, high * by}; }
};
using Spans = std::vector<Span>;  // One for each channel.

constexpr Span hull(Span a, Span b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
constexpr Span hull(const Spans& spans) {
  return std::ranges::fold_left(spans, Span::none(), [](Span a, Span b) { return hull(a, b); });
}
constexpr Span with_zero(Span span) { return hull(span, Span{}); }

}  // namespace cimc::inline frontend
