#include <algorithm>
#include <ranges>

#include "frontend/lower/operators.h"

namespace cimc::inline frontend::importer {
namespace {

constexpr const char* kTangled = "it cuts across the axes of an earlier Transpose";

/// Defines the node's output as its input, reshaped to `shape` and transposed by `order`.
void permute(Lowering& l, const Node& node, const Shape& shape, const Shape& order) {
  const TensorId input = node.inputs[0];
  // Left to an Edge, a DepthToSpace that only the host reads would run there.
  if (!l.on_accelerator(input) && !node.is("DepthToSpace")) {
    HostView view = *l.host_view(input);
    const std::optional<Layout> layout = transposed(view.layout, shape, order);
    if (!layout) refuse(kTangled);
    view.layout = *layout;
    return l.define(node.outputs[0], std::move(view));
  }
  View view = l.view(input);
  if (!split_by_axis(view.layout, shape)) view = with_channels_in_order(l.tidy_view(input));
  const std::optional<Layout> layout = transposed(view.layout, shape, order);
  if (!layout) refuse(kTangled);
  view.layout = *layout;
  l.define(node.outputs[0], std::move(view));
}

/// The digits of each axis of a Concat's inputs, as the first one that is on the accelerator has
/// them.
std::vector<Layout> concat_axes(Lowering& l, const Node& node, int64_t axis) {
  auto first = std::ranges::find_if(node.inputs, [&](TensorId id) { return l.on_accelerator(id); });
  if (first == node.inputs.end()) {
    first =
        std::ranges::find_if(node.inputs, [&](TensorId id) { return !l.source.is_constant(id); });
  }
  const auto axes =
      split_by_axis(with_channels_in_order(l.tidy_view(*first)).layout, l.shape(*first));
  if (!axes || digits_on((*axes)[axis], Axis::kChannel) != (*axes)[axis]) {
    refuse("it joins along rows, columns or images");
  }
  return *axes;
}

}  // namespace

void lower_reshape(Lowering& l, const Node& node) {
  const TensorId input = node.inputs[0];
  if (l.on_accelerator(input)) return l.define(node.outputs[0], l.view(input));
  l.define(node.outputs[0], *l.host_view(input));
}

void lower_transpose(Lowering& l, const Node& node) {
  const Shape& shape = l.shape(node.inputs[0]);
  const Shape order = transpose_order(node, std::ssize(shape));
  if (!std::ranges::is_permutation(order, count_to(std::ssize(shape)))) {
    l.source.reject(node, "its 'perm' is not a permutation of its input's axes");
  }
  permute(l, node, shape, order);
}

void lower_block_shuffle(Lowering& l, const Node& node) {
  const Shape& in = l.shape(node.inputs[0]);
  const int64_t b = node.integer("blocksize", 1), n = in[0], c = in[1], h = in[2], w = in[3];
  if (element_count(in) != element_count(l.shape(node.outputs[0]))) {
    l.source.reject(node, "its blocks do not divide its input");
  }

  if (node.is("SpaceToDepth")) {
    permute(l, node, {n, c, h / b, b, w / b, b}, {0, 3, 5, 1, 2, 4});
  } else if (node.text("mode", "DCR") == "DCR") {
    permute(l, node, {n, b, b, c / (b * b), h, w}, {0, 3, 4, 1, 5, 2});
  } else {
    permute(l, node, {n, c / (b * b), b, b, h, w}, {0, 1, 4, 2, 5, 3});
  }
}

void lower_concat(Lowering& l, const Node& node) {
  if (node.inputs.size() == 1) return l.define(node.outputs[0], l.view(node.inputs[0]));
  const Shape& shape = l.shape(node.outputs[0]);
  const int64_t axis = wrap_axis(node.integer("axis", 1), std::ssize(shape));
  std::vector<Layout> axes = concat_axes(l, node, axis);
  const auto layout_for = [&](TensorId id) {
    axes[axis] = {{l.shape(id)[axis], Axis::kChannel}};
    return simplified(renumbered(join(axes), Axis::kChannel));
  };

  View result{.layout = layout_for(node.outputs[0]), .exclusive = true};
  std::vector<View> parts;
  for (const TensorId id : node.inputs) {
    if (l.shape(id)[axis] == 0) continue;
    std::optional<View> part = l.try_view(id, layout_for(id));
    if (!part) refuse("its inputs lie in unlike layouts");
    if (!parts.empty() && part->coding != result.coding) refuse("it joins codes of unlike scales");
    result.coding = part->coding;
    result.exclusive = result.exclusive && part->exclusive;
    parts.push_back(std::move(*part));
  }
  const int64_t repeats = extent_of(join(std::span(axes).first(axis))).channels;
  for (int64_t i = 0; i < repeats; ++i) {
    for (const View& part : parts) {
      const size_t run = part.channels.size() / repeats;
      result.channels.append_range(std::span(part.channels).subspan(i * run, run));
    }
  }
  l.define(node.outputs[0], std::move(result));
}

}  // namespace cimc::inline frontend::importer
