#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "frontend/lower/operators.h"

namespace cimc::inline frontend::importer {
namespace {

/// The axis of the feature map that one axis of a tensor lies on. One of size 1 lies on none yet.
Axis find_home(std::span<const Layout> axes, int64_t axis) {
  const Layout& digits = axes[axis];
  if (digits.empty()) {
    const Extent extent = extent_of(join(axes));
    const bool is_planar = axes.size() == 4 && extent_of(axes[1]).channels == extent.channels;
    if (is_planar && axis == 2 && extent.rows == 1) return Axis::kRow;
    if (is_planar && axis == 3 && extent.cols == 1) return Axis::kCol;
    return Axis::kChannel;
  }
  if (digits_on(digits, digits[0].axis) != digits) refuse("its axis mixes pixels and channels");
  if (digits[0].axis == Axis::kImage) refuse("it works along the batch");
  return digits[0].axis;
}

/// For each new place along `home`, the old one; negative for zeros.
std::vector<int64_t> old_places(std::span<const Layout> axes, Axis home, int64_t axis,
                                std::span<const int64_t> indices) {
  constexpr int64_t kNowhere = -kMaxElements - 1;
  const std::vector<int64_t> along = offsets(axes[axis]);
  std::vector<int64_t> picked;
  for (const int64_t index : indices) picked.push_back(index < 0 ? kNowhere : along[index]);
  return outer_sum(outer_sum(offsets(digits_on(join(axes.first(axis)), home)), picked),
                   offsets(digits_on(join(axes.subspan(axis + 1)), home)));
}

Shape constant_integers(const Lowering& l, const Node& node, size_t input, std::string_view what,
                        Shape otherwise = {}) {
  const TensorId id = l.constant_input(node, input, what);
  return id == kAbsent ? std::move(otherwise) : l.source.integers(id);
}

View selected_input(Lowering& l, const Node& node) {
  if (l.source.is_constant(node.inputs[0])) refuse("it looks up a constant");
  return l.tidy_view(node.inputs[0]);
}

int64_t padded_index(std::string_view mode, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  if (mode == "constant") return -1;
  if (mode == "wrap") return (index % size + size) % size;
  if (mode == "edge" || size == 1) return std::clamp<int64_t>(index, 0, size - 1);
  const int64_t turned = std::abs(index) % (2 * size - 2);
  return turned < size ? turned : 2 * size - 2 - turned;
}

}  // namespace

View take(GraphBuilder& builder, View view, Shape& shape, int64_t axis,
          std::span<const int64_t> indices) {
  if (std::ranges::equal(indices, count_to(shape[axis]))) return view;
  view = with_channels_in_order(std::move(view));
  auto axes = split_by_axis(view.layout, shape);
  if (!axes) refuse("its axis mixes pixels and channels");
  const Axis home = find_home(*axes, axis);
  const std::vector<int64_t> places = old_places(*axes, home, axis, indices);
  shape[axis] = std::ssize(indices);
  (*axes)[axis] = {{shape[axis], home}};
  Layout layout = simplified(renumbered(join(*axes), home));

  if (home == Axis::kChannel) {
    Channels channels;
    for (const int64_t place : places) {
      channels.push_back(place < 0 ? builder.zeros() : view.channels[place]);
    }
    return {std::move(layout), std::move(channels), view.exclusive, view.coding};
  }
  const Extent extent = view.extent();
  Resample resample{picking_taps(home == Axis::kRow ? places : count_to(extent.rows)),
                    picking_taps(home == Axis::kCol ? places : count_to(extent.cols))};
  return builder.add_resample(std::move(resample), std::move(view), std::move(layout));
}

void lower_slice(Lowering& l, const Node& node) {
  const Shape starts = constant_integers(l, node, 1, "its starts");
  const Shape axes = constant_integers(l, node, 3, "its axes", count_to(std::ssize(starts)));
  const Shape steps = constant_integers(l, node, 4, "its steps", Shape(starts.size(), 1));
  View view = selected_input(l, node);
  Shape shape = l.shape(node.inputs[0]);
  for (const auto [start, named, step] : std::views::zip(starts, axes, steps)) {
    const int64_t axis = wrap_axis(named, std::ssize(shape)), size = shape[axis];
    const int64_t first = std::clamp<int64_t>(wrap_axis(start, size), 0, size - 1);
    Shape indices = count_to(l.shape(node.outputs[0])[axis]);
    for (int64_t& index : indices) index = first + index * step;
    view = take(l.builder, std::move(view), shape, axis, indices);
  }
  l.define(node.outputs[0], std::move(view));
}

void lower_split(Lowering& l, const Node& node) {
  if (node.writes().size() != node.outputs.size()) refuse("one of its outputs has no name");
  View view = selected_input(l, node);
  view.exclusive = false;
  const int64_t axis = wrap_axis(node.integer("axis", 0), std::ssize(l.shape(node.inputs[0])));
  std::vector<View> pieces;
  int64_t first = 0;
  for (const TensorId output : node.outputs) {
    Shape shape = l.shape(node.inputs[0]);
    const int64_t size = l.shape(output)[axis];
    if (first + size > shape[axis]) l.source.reject(node, "its pieces are larger than its input");
    pieces.push_back(take(l.builder, view, shape, axis, count_to(size, first)));
    first += size;
  }
  for (auto [output, piece] : std::views::zip(node.outputs, pieces)) l.define(output, piece);
}

void lower_gather(Lowering& l, const Node& node) {
  Shape indices = constant_integers(l, node, 1, "its indices");
  Shape shape = l.shape(node.inputs[0]);
  const int64_t axis = wrap_axis(node.integer("axis", 0), std::ssize(shape));
  for (int64_t& index : indices) {
    if (index < -shape[axis] || index >= shape[axis]) {
      l.source.reject(node, fmt::format("index {} is outside an axis of {}", index, shape[axis]));
    }
    index = wrap_axis(index, shape[axis]);
  }
  l.define(node.outputs[0], take(l.builder, selected_input(l, node), shape, axis, indices));
}

void lower_pad(Lowering& l, const Node& node) {
  Shape shape = l.shape(node.inputs[0]);
  const Shape pads = constant_integers(l, node, 1, "its pads");
  const Shape axes = constant_integers(l, node, 3, "its axes", count_to(std::ssize(shape)));
  const TensorId value = l.constant_input(node, 2, "its value");
  const std::string mode = node.text("mode", "constant");
  View view = selected_input(l, node);
  const int32_t zero =
      view.coding ? view.coding->zero - plain_coding(l.source[node.inputs[0]].type).zero : 0;
  const std::vector<float> given = value == kAbsent ? std::vector<float>{} : l.source.floats(value);
  if (mode == "constant" && (given.empty() ? 0 : given[0]) != static_cast<float>(zero)) {
    refuse("it pads with a value other than zero");
  }
  if (mode != "constant" && std::ranges::any_of(pads, [](int64_t pad) { return pad < 0; })) {
    refuse("it crops and repeats at once");
  }
  for (const auto [named, before] : std::views::zip(axes, pads) | std::views::reverse) {
    const int64_t axis = wrap_axis(named, std::ssize(shape));
    Shape indices = count_to(l.shape(node.outputs[0])[axis], -before);
    for (int64_t& index : indices) index = padded_index(mode, index, shape[axis]);
    view = take(l.builder, std::move(view), shape, axis, indices);
  }
  l.define(node.outputs[0], std::move(view));
}

void lower_repeat(Lowering& l, const Node& node) {
  const Shape& output = l.shape(node.outputs[0]);
  Shape shape = l.shape(node.inputs[0]);
  shape.insert(shape.begin(), output.size() - shape.size(), 1);
  View view = selected_input(l, node);
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    Shape indices = count_to(output[axis]);
    for (int64_t& index : indices) index %= shape[axis];
    view = take(l.builder, std::move(view), shape, axis, indices);
  }
  l.define(node.outputs[0], std::move(view));
}

}  // namespace cimc::inline frontend::importer
