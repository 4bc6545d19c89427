// A Pad with the lowest float, or minus infinity, is how exporters spell a MaxPool's uneven
// padding.

#include <algorithm>
#include <numeric>
#include <ranges>

#include "frontend/source/simplify.h"
#include "frontend/source/window.h"

namespace cimc::inline frontend::importer {
namespace {

Node* maker(SourceGraph& graph, TensorId id, std::string_view op) {
  const NodeId producer = graph[id].producer;
  return producer != kAbsent && graph.nodes[producer].is(op) ? &graph.nodes[producer] : nullptr;
}

/// What such a Pad adds before each axis, and then after each.
std::optional<Shape> low_padding(const SourceGraph& graph, const Node& pad) {
  constexpr float kLowestHalf = -65504;
  const auto is_fixed = [&](size_t i) { return graph.is_constant(pad.input(i)); };
  if (pad.text("mode", "constant") != "constant" || !is_fixed(1) || !is_fixed(2) ||
      (pad.input(3) != kAbsent && !is_fixed(3)) || !graph[pad.inputs[0]].has_fixed_shape() ||
      !std::ranges::any_of(graph.floats(pad.inputs[2]), [](float v) { return v <= kLowestHalf; })) {
    return std::nullopt;
  }
  const Shape given = graph.integers(pad.inputs[1]);
  if (std::ranges::any_of(given, [](int64_t size) { return size < 0; })) return std::nullopt;
  if (!is_fixed(3)) return given;
  const int64_t rank = std::ssize(*graph[pad.inputs[0]].shape);
  Shape all(2 * rank);
  for (const auto [i, axis] : std::views::enumerate(graph.integers(pad.inputs[3]))) {
    all.at(wrap_axis(axis, rank)) = given.at(i);
    all.at(wrap_axis(axis, rank) + rank) = given.at(i + given.size() / 2);
  }
  return all;
}

/// The pool's pads once it reads past the Pad, if no window then holds only padding. `order` gives
/// the Pad's axis for each of the pool's.
std::optional<Shape> joined_pads(std::vector<SlidingAxis> axes, const Shape& added,
                                 const Shape& order) {
  const auto before = [&](size_t axis) { return added.at(order.at(axis)); };
  const auto after = [&](size_t axis) { return added.at(order.at(axis) + order.size()); };
  if (before(0) + after(0) + before(1) + after(1) > 0) return std::nullopt;
  Shape pads(2 * axes.size());
  for (auto [i, axis] : std::views::enumerate(axes)) {
    axis.input -= before(i + 2) + after(i + 2);
    axis.window.pad_before += before(i + 2);
    if (std::ranges::contains(count_taps(axis, false), 0)) return std::nullopt;
    pads[i] = axis.window.pad_before;
    pads[axes.size() + i] = axis.overhang();
  }
  return pads;
}

/// A channels-last model has a Transpose between the two.
void absorb_low_pad(SourceGraph& graph, Node& pool) {
  const TensorId input = pool.inputs[0];
  Node* turn = maker(graph, input, "Transpose");
  const Node* pad = maker(graph, turn ? turn->inputs[0] : input, "Pad");
  if (pad == nullptr || (turn && (graph[input].output || graph[input].readers.size() > 1))) return;
  const std::optional<Shape> added = low_padding(graph, *pad);
  if (!added) return;
  Shape order(graph[input].shape->size());
  std::ranges::iota(order, 0);
  if (turn) order = turn->integers("perm", {order.rbegin(), order.rend()});
  const std::optional<Shape> pads = joined_pads(sliding_axes(graph, pool), *added, order);
  if (!pads) return;

  pool.attributes["pads"] = *pads;
  pool.attributes.erase("ceil_mode");
  pool.inputs[0] = pad->inputs[0];
  if (turn == nullptr) return;
  const TensorId turned = graph.add_tensor(graph[input].name);
  graph[turned].type = graph[input].type;
  graph[turned].shape.emplace();
  for (const int64_t axis : order)
    graph[turned].shape->push_back(graph[pad->inputs[0]].shape->at(axis));
  turn->inputs[0] = std::exchange(pool.inputs[0], turned);
  turn->outputs[0] = turned;
}

}  // namespace

void absorb_low_pads(SourceGraph& graph) {
  for (Node& node : graph.nodes) {
    if (!node.is("MaxPool") || !graph[node.inputs[0]].has_fixed_shape()) continue;
    const bool gives_indices = std::ranges::any_of(
        node.writes() | std::views::drop(1),
        [&](TensorId id) { return graph[id].output || !graph[id].readers.empty(); });
    if (!gives_indices) absorb_low_pad(graph, node);
  }
}

}  // namespace cimc::inline frontend::importer
