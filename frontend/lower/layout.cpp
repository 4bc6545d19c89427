#include "frontend/lower/layout.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace cimc::inline frontend::importer {
namespace {

/// Takes the leading part of that size off `digit`.
Digit take_leading(Digit& digit, int64_t size) {
  digit.size /= size;
  return {size, digit.axis, digit.stride * digit.size};
}

}  // namespace

Layout simplified(const Layout& layout) {
  Layout result;
  for (const Digit& digit : layout) {
    if (digit.size == 1) continue;
    if (!result.empty() && result.back().axis == digit.axis &&
        result.back().stride == digit.stride * digit.size) {
      result.back() = {result.back().size * digit.size, digit.axis, digit.stride};
    } else {
      result.push_back(digit);
    }
  }
  return result;
}

Extent extent_of(const Layout& layout) {
  std::array<int64_t, 4> sizes{1, 1, 1, 1};
  for (const Digit& digit : layout) sizes[std::to_underlying(digit.axis)] *= digit.size;
  return {sizes[0], sizes[1], sizes[2], sizes[3]};
}

Layout channels_first(const Extent& extent) {
  return simplified({{extent.images, Axis::kImage},
                     {extent.channels, Axis::kChannel},
                     {extent.rows, Axis::kRow},
                     {extent.cols, Axis::kCol}});
}

Layout default_layout(const Shape& shape, int64_t channel_axis) {
  Layout layout;
  int64_t left = std::ssize(shape) - 1;  // Axes other than the channels.
  const bool has_cols = left > 2;
  for (const auto [axis, size] : std::views::enumerate(shape)) {
    if (axis == channel_axis) {
      layout.push_back({size, Axis::kChannel});
      continue;
    }
    const int64_t past_rows = (has_cols ? 2 : 1) - left--;
    layout.push_back({size, past_rows < 0    ? Axis::kImage
                            : past_rows == 0 ? Axis::kRow
                                             : Axis::kCol});
  }
  return simplified(renumbered(layout, Axis::kImage));
}

std::optional<std::vector<Layout>> split_by_axis(const Layout& layout, const Shape& shape) {
  Layout digits = simplified(layout);
  auto next = digits.begin();
  std::vector<Layout> axes;
  for (int64_t left : shape) {
    Layout& axis = axes.emplace_back();
    while (left > 1) {
      const int64_t size = std::min(left, next->size);
      if (left % size != 0 || next->size % size != 0) return std::nullopt;
      axis.push_back(take_leading(*next, size));
      if (next->size == 1) ++next;
      left /= size;
    }
  }
  return axes;
}

Layout join(std::span<const Layout> axes) { return {std::from_range, std::views::join(axes)}; }

std::optional<Layout> transposed(const Layout& layout, const Shape& shape, const Shape& order) {
  const auto axes = split_by_axis(layout, shape);
  if (!axes) return std::nullopt;
  Layout result;
  for (const int64_t axis : order) result.append_range((*axes)[axis]);
  return simplified(result);
}

Layout digits_on(const Layout& layout, Axis axis) {
  Layout result = layout;
  std::erase_if(result, [&](const Digit& digit) { return digit.axis != axis; });
  return result;
}

Layout renumbered(Layout layout, Axis axis) {
  int64_t stride = 1;
  for (Digit& digit : std::views::reverse(layout)) {
    if (digit.axis == axis) digit.stride = std::exchange(stride, stride * digit.size);
  }
  return layout;
}

std::vector<int64_t> outer_sum(std::span<const int64_t> outer, std::span<const int64_t> inner) {
  std::vector<int64_t> sums;
  sums.reserve(outer.size() * inner.size());
  for (const int64_t a : outer) {
    for (const int64_t b : inner) sums.push_back(a + b);
  }
  return sums;
}

std::vector<int64_t> offsets(const Layout& digits) {
  std::vector<int64_t> result{0};
  for (const Digit& digit : digits) {
    std::vector<int64_t> steps(digit.size);
    for (int64_t i = 0; i < digit.size; ++i) steps[i] = i * digit.stride;
    result = outer_sum(result, steps);
  }
  return result;
}

std::optional<Alignment> align(const Layout& from, const Layout& to) {
  Layout left = simplified(from), right = simplified(to);
  Alignment result;
  for (auto a = left.begin(), b = right.begin(); a != left.end() && b != right.end();) {
    const int64_t size = std::min(a->size, b->size);
    if (a->size % size != 0 || b->size % size != 0) return std::nullopt;
    result.from.push_back(take_leading(*a, size));
    result.to.push_back(take_leading(*b, size));
    if (a->size == 1) ++a;
    if (b->size == 1) ++b;
  }
  return result;
}

Edge make_edge(TensorInfo tensor, const Layout& layout) {
  Layout digits = simplified(layout);
  if (digits.empty()) digits.emplace_back();
  Edge edge{
      .tensor = std::move(tensor), .order = Shape(digits.size()), .extent = extent_of(digits)};
  for (const Digit& digit : digits) edge.view.push_back(digit.size);
  std::ranges::iota(edge.order, 0);
  std::ranges::sort(edge.order, {},
                    [&](int64_t i) { return std::pair(digits[i].axis, -digits[i].stride); });
  return edge;
}

}  // namespace cimc::inline frontend::importer
