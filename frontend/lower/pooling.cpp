#include <algorithm>
#include <limits>
#include <ranges>

#include "frontend/lower/operators.h"

namespace cimc::inline frontend::importer {
namespace {

constexpr int64_t kMaxSummedTaps = std::numeric_limits<int32_t>::max() / 255;

bool is_trivial(const SlidingAxis& axis) {
  return axis.input == 1 && axis.output == 1 && axis.window.kernel == 1 &&
         axis.window.pad_before == 0;
}

/// The zeros that `taps` put before an input of `size`, if they do no more than add zeros around
/// it.
std::optional<int64_t> leading_zeros(const Taps& taps, int64_t size) {
  const int64_t before = std::ranges::find(taps.weight, 1) - taps.weight.begin();
  if (before + size > std::ssize(taps.index)) return std::nullopt;
  for (int64_t i = before; i < std::ssize(taps.index); ++i) {
    const bool inside = i - before < size;
    if (taps.weight[i] != int{inside} || (inside && taps.index[i] != i - before))
      return std::nullopt;
  }
  return before;
}

bool has_empty_window(const Plane& plane) {
  return std::ranges::contains(count_taps(plane.y, false), 0) ||
         std::ranges::contains(count_taps(plane.x, false), 0);
}

bool is_never_negative(const GraphBuilder& builder, const View& view) {
  return std::ranges::all_of(to_parts(view.channels), [&](const Part& part) {
    const int32_t layer = builder.values[part.value].layer;
    return layer != kAbsent && builder.layers[layer].function.empty() &&
           builder.layers[layer].layer.epilogue.low >= 0;
  });
}

void check_sum(int64_t rows, int64_t cols) {
  if (rows * cols > kMaxSummedTaps) refuse("the sum of its window could overflow 32 bits");
}

View add_max_pool(GraphBuilder& builder, Plane plane) {
  if (has_empty_window(plane)) refuse("one of its windows holds only padding");
  // Zeros around the input can never win if no input is below them.
  Plane bare = without_padding(builder, plane);
  if (is_never_negative(builder, bare.view) && !has_empty_window(bare)) plane = std::move(bare);
  return builder.add_channelwise(Pool{.maximum = true, .y = plane.y.window, .x = plane.x.window},
                                 plane.view,
                                 channels_first(plane.output(plane.view.extent().channels)));
}

View add_average_pool(GraphBuilder& builder, Plane plane, bool counts_padding) {
  check_sum(plane.y.window.kernel, plane.x.window.kernel);
  std::vector<int32_t> rows = count_taps(plane.y, counts_padding);
  std::vector<int32_t> cols = count_taps(plane.x, counts_padding);
  const auto [few_rows, many_rows] = std::ranges::minmax(rows);
  const auto [few_cols, many_cols] = std::ranges::minmax(cols);
  if (few_rows == 0 || few_cols == 0) refuse("one of its windows holds only padding");

  plane = without_padding(builder, std::move(plane));
  Pool pool{.y = plane.y.window, .x = plane.x.window};
  float gain = 1.0F / static_cast<float>(many_rows * many_cols);
  if (few_rows != many_rows || few_cols != many_cols) {
    pool.row_divisors = std::move(rows);
    pool.col_divisors = std::move(cols);
    gain = 1;
  }
  const Layout layout = channels_first(plane.output(plane.view.extent().channels));
  return scale_and_shift(builder, builder.add_channelwise(pool, plane.view, layout), {gain}, {0});
}

std::vector<bool> reduced_axes(const Lowering& l, const Node& node) {
  const int64_t rank = std::ssize(l.shape(node.inputs[0]));
  const TensorId given = l.constant_input(node, 1, "its axes");
  Shape axes = given == kAbsent ? node.integers("axes") : l.source.integers(given);
  if (node.op.starts_with("Global")) {
    axes = count_to(std::max<int64_t>(rank - 2, 0), 2);
  } else if (axes.empty() && node.integer("noop_with_empty_axes", 0) == 0) {
    axes = count_to(rank);
  }
  std::vector<bool> reduced(rank);
  for (const int64_t axis : axes) reduced.at(wrap_axis(axis, rank)) = true;
  return reduced;
}

/// A reduction as a window over whole rows and columns, and the digits that it leaves.
struct Reduction {
  Extent window;
  Layout rest;
};

std::optional<Reduction> as_window(const View& view, const Shape& shape,
                                   const std::vector<bool>& reduced) {
  const auto axes = split_by_axis(view.layout, shape);
  if (!axes) return std::nullopt;
  Layout gone, rest;
  for (size_t i = 0; i < shape.size(); ++i) (reduced[i] ? gone : rest).append_range((*axes)[i]);
  const Extent window = extent_of(gone), left = extent_of(rest);
  if (window.images > 1 || window.channels > 1 || std::min(window.rows, left.rows) > 1 ||
      std::min(window.cols, left.cols) > 1) {
    return std::nullopt;
  }
  return Reduction{window, simplified(rest)};
}

}  // namespace

Plane find_plane(Lowering& l, const Node& node) {
  const TensorId input = node.inputs[0];
  std::vector<SlidingAxis> axes = sliding_axes(l.source, node);
  if (axes.size() > 2) refuse("it has more than two spatial axes");
  if (l.source.is_constant(input)) refuse("its input is a constant");
  axes.resize(2);
  Plane plane{.y = axes[0], .x = axes[1]};
  if (is_trivial(plane.y) || is_trivial(plane.x)) {
    // Rows stream, so one-dimensional data goes on the rows unless it is on the columns already.
    const bool on_cols = l.on_accelerator(input) && l.view(input).extent().rows == 1 &&
                         l.view(input).extent().cols > 1;
    const bool is_on_cols = !is_trivial(plane.x);
    if (on_cols != is_on_cols && plane.y.input * plane.x.input > 1) std::swap(plane.y, plane.x);
  }
  const Shape& shape = l.shape(input);
  plane.view =
      l.require_view(input, channels_first({shape[0], plane.y.input, plane.x.input, shape[1]}));
  return plane;
}

Plane without_padding(const GraphBuilder& builder, Plane plane) {
  const PendingLayer* before = builder.picker(plane.view);
  if (!before) return plane;
  const Resample& resample = std::get<Resample>(before->layer.op);
  const Operand& size = before->layer.input;
  const std::optional<int64_t> top = leading_zeros(resample.y, size.rows);
  const std::optional<int64_t> left = leading_zeros(resample.x, size.cols);
  if (resample.phases > 1 || !top || !left) return plane;

  for (Channel& channel : plane.view.channels) channel = before->input[channel.index];
  const Extent padded = plane.view.extent();
  plane.view.layout = channels_first({padded.images, size.rows, size.cols, padded.channels});
  plane.view.exclusive = false;
  plane.y.window.pad_before += *top;
  plane.x.window.pad_before += *left;
  plane.y.input = size.rows;
  plane.x.input = size.cols;
  return plane;
}

void lower_pool(Lowering& l, const Node& node) {
  if (node.outputs.size() > 1 && node.outputs[1] != kAbsent) {
    const SourceTensor& indices = l.source[node.outputs[1]];
    if (indices.output || !indices.readers.empty()) refuse("its indices are used");
  }
  Plane plane = find_plane(l, node);
  const bool counts_padding = node.integer("count_include_pad", 0) != 0;
  l.define(node.outputs[0], node.is("MaxPool")
                                ? add_max_pool(l.builder, std::move(plane))
                                : add_average_pool(l.builder, std::move(plane), counts_padding));
}

void lower_reduction(Lowering& l, const Node& node) {
  const TensorId input = node.inputs[0];
  const Shape& shape = l.shape(input);
  const std::vector<bool> reduced = reduced_axes(l, node);
  const bool is_global = node.op.starts_with("Global");
  View view;
  std::optional<Reduction> reduction;
  if (l.on_accelerator(input) || !is_global) {
    view = l.tidy_view(input);
    reduction = as_window(view, shape, reduced);
  }
  if (!reduction && is_global && shape.size() > 2) {
    const int64_t rest = element_count({shape.begin() + 3, shape.end()});
    view = l.require_view(input, channels_first({shape[0], shape[2], rest, shape[1]}));
    reduction = as_window(view, shape, reduced);
  }
  if (!reduction) refuse("it reduces across channels or images");

  const Extent& window = reduction->window;
  const bool maximum = node.op.contains("Max");
  if (!maximum) check_sum(window.rows, window.cols);
  if (window.size() > 1) {
    const Pool pool{.maximum = maximum, .y = {.kernel = window.rows}, .x = {.kernel = window.cols}};
    view = l.builder.add_channelwise(pool, view, reduction->rest);
  }
  if (window.size() > 1 && !maximum && !node.is("ReduceSum")) {
    view = scale_and_shift(l.builder, view, {1.0F / static_cast<float>(window.size())}, {0});
  }
  l.define(node.outputs[0], std::move(view));
}

}  // namespace cimc::inline frontend::importer
