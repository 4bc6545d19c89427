#include "frontend/source/runtime_spelling.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "frontend/source/expansion.h"
#include "frontend/source/onnx_io.h"
#include "frontend/source/simplify.h"
#include "frontend/source/window.h"
#include "support/error.h"

namespace cimc::inline frontend::importer {
namespace {

/// Its own quantized operators call their zero points optional, and then read them anyway.
void add_zero_points(SourceGraph& graph, Node& node) {
  if (node.domain != kMicrosoft || !node.op.starts_with("QLinear") || node.input(0) == kAbsent ||
      !is_byte(graph[node.inputs[0]].type)) {
    return;
  }
  std::vector<size_t> places;
  if (node.op == "QLinearAdd" || node.op == "QLinearMul") places = {2, 5, 7};
  if (node.op == "QLinearSigmoid" || node.op == "QLinearLeakyRelu" || node.op == "QLinearSoftmax" ||
      node.op.ends_with("AveragePool")) {
    places = {2, 4};
  }
  for (const size_t place : places) {
    if (node.input(place) != kAbsent) continue;
    node.inputs.resize(std::max(node.inputs.size(), place + 1), kAbsent);
    const Tensor zero = Tensor::zeros(graph[node.inputs[0]].type, {});
    node.inputs[place] = graph.add_constant(node.name + "/zero", zero);
  }
}

void count_axes_forward(const SourceGraph& graph, Node& node) {
  Shape axes = node.integers("axes");
  if (!node.is("Resize") || axes.empty() || !graph[node.inputs[0]].shape) return;
  const int64_t rank = std::ssize(*graph[node.inputs[0]].shape);
  for (int64_t& axis : axes) {
    axis = wrap_axis(axis, rank);
    if (axis < 0 || axis >= rank) graph.reject(node, "its 'axes' do not suit its input's rank");
  }
  node.attributes["axes"] = axes;
}

/// ONNX Runtime miscounts an average's padding where it is uneven or overhung, and refuses pads as
/// large as a dilated kernel. Its shape inference also keeps a last window that its kernels drop.
bool is_mishandled(const Node& pool, std::span<const SlidingAxis> axes) {
  const bool counts_padding = pool.integer("count_include_pad", 0) != 0;
  return pool.integer("ceil_mode", 0) != 0 ||
         std::ranges::any_of(axes, [&](const SlidingAxis& axis) {
           return std::max(axis.window.pad_before, axis.pad_after) >= axis.window.kernel ||
                  (counts_padding && axis.window.pad_before + axis.pad_after > 0);
         });
}

/// Turns averages over whole windows into averages over the taps that count.
TensorId rescale_averages(Expansion& e, TensorId averages, const Node& pool,
                          std::span<const SlidingAxis> axes) {
  const bool counts_padding = pool.integer("count_include_pad", 0) != 0;
  for (const auto [i, axis] : std::views::enumerate(axes)) {
    std::vector<float> gains;
    for (const int32_t taps : count_taps(axis, counts_padding)) {
      gains.push_back(static_cast<float>(axis.window.kernel) /
                      static_cast<float>(std::max(taps, 1)));
    }
    if (std::ranges::count(gains, 1.0F) == axis.output) continue;
    Shape shape(axes.size() - i, 1);
    shape[0] = axis.output;
    averages = e.add("Mul", {averages, e.reals(shape, gains, pool.inputs[0])});
  }
  return averages;
}

/// The same pool after a Pad, so that it needs no padding or rounding of its own.
std::optional<std::vector<Node>> pad_apart(SourceGraph& graph, const Node& pool) {
  if (!pool.is_one_of({"MaxPool", "AveragePool"}) || pool.writes().size() != 1) return std::nullopt;
  const TensorId x = pool.inputs[0];
  if (!graph[x].has_fixed_shape() || !is_float(graph[x].type)) return std::nullopt;
  const std::vector<SlidingAxis> axes = sliding_axes(graph, pool);
  if (!is_mishandled(pool, axes)) return std::nullopt;

  Shape pads{0, 0};
  for (const SlidingAxis& axis : axes) pads.push_back(axis.window.pad_before);
  pads.insert(pads.end(), 2, 0);
  for (const SlidingAxis& axis : axes) pads.push_back(axis.overhang());
  const float fill = pool.is("MaxPool") ? -std::numeric_limits<float>::infinity() : 0;
  Expansion e(graph, pool);
  const TensorId padded = graph.opsets.at("") < 11
                              ? e.add("Pad", {x}, {{"pads", pads}, {"value", fill}})
                              : e.add("Pad", {x, e.integers(pads), e.scalar(fill, x)});
  const TensorId pooled =
      e.add_main(pool.op, {padded}, e.keep({"kernel_shape", "strides", "dilations"}));
  if (pool.is("AveragePool")) rescale_averages(e, pooled, pool, axes);
  return e.finish();
}

void respell_subgraph(const SourceGraph& graph, Node& node, const std::string& attribute) {
  SourceGraph body = read_subgraph(graph, node, attribute);
  for (const TensorId id : body.inputs) {  // Their sizes may change from one trip to the next.
    if (body[id].shape) std::ranges::fill(*body[id].shape, -1);
  }
  try {
    SourceGraph shaped = body;
    simplify(shaped);
    const std::vector<Node> nodes = spell_with_shapes(body, shaped);
    if (nodes != body.nodes) replace_subgraph(node, attribute, body, nodes);
  } catch (const Error&) {
    return;  // A branch that does not suit these shapes is never taken.
  }
}

}  // namespace

void spell_out_arguments(SourceGraph& graph, Node& node) {
  resolve_windows(graph, node);
  count_axes_forward(graph, node);
  add_zero_points(graph, node);
}

std::vector<Node> spell_for_runtime(SourceGraph& graph, std::span<const Node> nodes) {
  std::vector<Node> spelt;
  for (Node node : nodes) {
    spell_out_arguments(graph, node);
    for (const std::string& name : node.subgraphs()) respell_subgraph(graph, node, name);
    std::optional<std::vector<Node>> parts = pad_apart(graph, node);
    if (!parts) parts = expand_unsupported(graph, node);
    if (parts) {
      spelt.append_range(std::views::as_rvalue(*parts));
    } else {
      spelt.push_back(std::move(node));
    }
  }
  return spelt;
}

std::vector<Node> spell_with_shapes(SourceGraph& graph, const SourceGraph& shaped) {
  std::vector<std::pair<TensorId, DType>> declared;
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.writes()) {
      declared.emplace_back(id, std::exchange(graph[id].type, shaped[id].type));
      graph[id].shape = shaped[id].shape;
    }
  }
  std::vector<Node> nodes = spell_for_runtime(graph, graph.nodes);
  for (const auto& [id, type] : declared) {  // ONNX Runtime infers its own.
    graph[id].type = type;
    graph[id].shape.reset();
  }
  return nodes;
}

}  // namespace cimc::inline frontend::importer
