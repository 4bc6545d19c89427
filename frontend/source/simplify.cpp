#include "frontend/source/simplify.h"

#include <fmt/format.h>
#include <llvm/ADT/SetVector.h>

#include <algorithm>
#include <ranges>

#include "frontend/source/onnx_io.h"
#include "frontend/source/runtime_spelling.h"
#include "frontend/source/window.h"
#include "support/error.h"
#include "support/onnx/session.h"

namespace cimc::inline frontend::importer {
namespace {

bool is_random(const Node& node) {
  return node.op.starts_with("Random") || node.is_one_of({"Bernoulli", "Multinomial", "Dropout"});
}

bool has_data_dependent_shape(const Node& node) {
  constexpr std::string_view kOps[] = {"NonZero",  "Unique",   "NonMaxSuppression",
                                       "Compress", "Range",    "Resize",
                                       "OneHot",   "Sampling", "RemovePadding"};
  return node.op.ends_with("Search") || std::ranges::contains(kOps, node.op);
}

/// Runs one node in ONNX Runtime, with zeros for the inputs that are not constants.
Tensors evaluate(SourceGraph& graph, const Node& node) {
  const std::vector<Node> nodes = spell_for_runtime(graph, {&node, 1});
  llvm::SetVector<TensorId> reads;
  for (const Node& part : nodes) reads.insert_range(part.reads());
  Tensors inputs;
  for (const TensorId id : reads) {
    const SourceTensor& tensor = graph[id];
    if (!is_plain(tensor.type)) continue;
    inputs[tensor.name] =
        tensor.constant ? graph.value(id) : Tensor::zeros(tensor.type, *tensor.shape);
  }
  const std::string model = write_model(graph, nodes, node.writes(), Constants::kAsInputs);
  return Session(model, {.where = graph.where(node)}).run(inputs);
}

/// Where ONNX's inference and the runtimes disagree, the runtimes are right.
void correct_shapes(SourceGraph& graph, const Node& node) {
  const auto is_fixed = [&](TensorId id) { return graph[id].has_fixed_shape(); };
  if (!std::ranges::all_of(node.reads(), is_fixed)) return;
  if (slides(node)) {
    const std::vector<SlidingAxis> axes = sliding_axes(graph, node);
    Shape shape(graph[node.inputs[0]].shape->begin(), graph[node.inputs[0]].shape->begin() + 2);
    if (node.is("Conv")) shape[1] = (*graph[node.inputs[1]].shape)[0];
    if (node.is("ConvTranspose")) {
      shape[1] = (*graph[node.inputs[1]].shape)[1] * node.integer("group", 1);
    }
    for (const SlidingAxis& axis : axes) shape.push_back(axis.output);
    for (const TensorId id : node.writes()) graph[id].shape = shape;
  } else if (node.is("Resize") && graph.is_constant(node.input(2)) && is_fixed(node.outputs[0])) {
    const Shape& input = *graph[node.inputs[0]].shape;
    const Shape axes = node.integers("axes");
    for (const auto [i, scale] : std::views::enumerate(graph.floats(node.inputs[2]))) {
      const int64_t axis = axes.empty() ? i : wrap_axis(axes[i], std::ssize(input));
      (*graph[node.outputs[0]].shape)[axis] =
          static_cast<int64_t>(scale * static_cast<float>(input[axis]));
    }
  } else if (only_reshapes(node) && is_fixed(node.outputs[0])) {
    const Shape &from = *graph[node.inputs[0]].shape, &to = *graph[node.outputs[0]].shape;
    check_size(to, false, graph.where(node));
    if (element_count(from) == element_count(to)) return;
    graph.reject(node, fmt::format("shape {} cannot become {}", to_string(from), to_string(to)));
  }
}

/// Whether a run on zeros tells the shapes that inference left open.
bool can_probe(const SourceGraph& graph, const Node& node, bool is_standard) {
  const auto is_open = [&](TensorId id) { return !graph[id].shape && graph[id].container.empty(); };
  const auto can_feed = [&](TensorId id) {
    const SourceTensor& tensor = graph[id];
    if (tensor.constant) return tensor.constant->bytes || is_plain(tensor.type);
    // An integer input of a standard operator may well be the shape itself.
    return tensor.has_fixed_shape() &&
           (is_standard ? is_float(tensor.type) : is_plain(tensor.type));
  };
  return std::ranges::any_of(node.writes(), is_open) && !node.has_subgraph() &&
         !has_data_dependent_shape(node) && std::ranges::all_of(node.reads(), can_feed);
}

/// The inputs whose values, and not just their shapes, decide a node's cost.
Range deciding_inputs(const SourceGraph& graph, const Node& node) {
  if (node.is_one_of({"If", "Loop", "ConstantOfShape"})) return {0, 1};
  if (node.is("Range")) return {0, 3};
  if (node.is("OneHot")) return {1, 2};
  if (node.is("Resize")) return {2, 4};
  const bool picks = node.is("Gather") && !graph.is_constant(node.input(0));
  const bool shapes = node.is_one_of({"Reshape", "Squeeze", "Unsqueeze", "Slice", "Split", "Pad",
                                      "Expand", "Tile", "TopK", "Compress"});
  const bool reduces = node.domain.empty() && node.op.starts_with("Reduce");
  return {1, picks || shapes || reduces ? std::ssize(node.inputs) : 1};
}

/// Weights can be made up for timing, but these cannot.
void require_deciding_values(const SourceGraph& graph, const Node& node) {
  const Range inputs = deciding_inputs(graph, node);
  for (int64_t i = inputs.begin; i < inputs.end; ++i) {
    if (!graph.is_constant(node.input(i))) continue;
    const SourceTensor& tensor = graph[node.inputs[i]];
    if (tensor.constant->bytes || element_count(*tensor.shape) == 0) continue;
    throw Error(graph.where(node),
                fmt::format("its input '{}' comes from a weight file that is missing", tensor.name),
                "put the file beside the model, since the cycles depend on this input's values");
  }
}

/// An integer input of one of ONNX Runtime's operators may be a length, and a run with a length of
/// zero can crash. Its inference is safe, but only guesses the sizes of caches, which come later
/// among the outputs. Returns whether that settled the first output.
bool infer_by_runtime(SourceGraph& graph, const Node& node) {
  const bool reads_integers = std::ranges::any_of(node.reads(), [&](TensorId id) {
    return !graph.is_constant(id) &&
           (graph[id].type == DType::kInt32 || graph[id].type == DType::kInt64);
  });
  if (!reads_integers) return false;
  const std::string model = write_model(graph, {&node, 1}, node.writes(), Constants::kAsInputs);
  const std::vector<TensorInfo> outputs = Session(model, {.where = graph.where(node)}).outputs();
  if (outputs.empty() || outputs[0].shape.empty() || std::ranges::contains(outputs[0].shape, -1)) {
    return false;
  }
  for (const TensorInfo& output : outputs) graph[graph.named(output.name)].type = output.type;
  graph[graph.named(outputs[0].name)].shape = outputs[0].shape;
  return true;
}

void find_shapes(SourceGraph& graph, Node& node) {
  for (const TensorId id : node.writes()) graph[id].shape.reset();  // Declared ones may be stale.
  spell_out_arguments(graph, node);
  const bool is_standard = infer_outputs(graph, node);
  if (is_standard) correct_shapes(graph, node);
  if (can_probe(graph, node, is_standard) && !infer_by_runtime(graph, node)) {
    for (const auto& [name, value] : evaluate(graph, node)) {
      graph[graph.named(name)].type = value.type;
      graph[graph.named(name)].shape = value.shape;
    }
  }
  for (const TensorId id : node.writes()) {
    if (graph[id].shape) check_size(*graph[id].shape, true, graph.where(node));
  }
}

bool fold_shape(SourceGraph& graph, const Node& node) {
  if (!(node.is("Shape") || node.is("Size")) || !graph[node.inputs[0]].has_fixed_shape()) {
    return false;
  }
  const Shape shape = *graph[node.inputs[0]].shape;
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](std::string_view key, int64_t otherwise) {
    return std::clamp<int64_t>(wrap_axis(node.integer(key, otherwise), rank), 0, rank);
  };
  const int64_t start = bound("start", 0), end = std::max(start, bound("end", rank));
  const Shape part(shape.begin() + start, shape.begin() + end);
  graph.set_constant(node.outputs[0],
                     node.is("Size") ? make_tensor(DType::kInt64, {}, Shape{element_count(shape)})
                                     : make_tensor(DType::kInt64, {end - start}, part));
  return true;
}

bool fold_constants(SourceGraph& graph, const Node& node) {
  const auto reads = node.reads(), writes = node.writes();
  if (is_random(node) || node.has_subgraph() ||
      !std::ranges::all_of(reads, [&](TensorId id) { return graph.is_constant(id); }) ||
      !std::ranges::all_of(writes, [&](TensorId id) { return is_plain(graph[id].type); })) {
    return false;
  }
  const bool is_fixed =
      std::ranges::all_of(writes, [&](TensorId id) { return graph[id].has_fixed_shape(); });
  if (only_reshapes(node) && is_fixed) {
    graph[writes[0]].constant = graph[reads[0]].constant;
    return true;
  }
  if (std::ranges::any_of(reads, [&](TensorId id) { return !graph[id].constant->bytes; })) {
    if (!is_fixed) return false;
    for (const TensorId id : writes) graph[id].constant.emplace();
    return true;
  }
  for (const auto& [name, value] : evaluate(graph, node)) {
    graph.set_constant(graph.named(name), value);
  }
  std::vector<float>& scales = graph[writes[0]].constant->scales;
  if (node.op == "DequantizeLinear" && is_plain(graph[reads[1]].type)) {
    scales = graph.floats(reads[1]);
  } else if (node.is("Transpose") || node.is("Cast")) {
    scales = graph[reads[0]].constant->scales;
  }
  return true;
}

/// Steps pass tensors by name, so some node must make each output.
void give_constant_outputs_a_node(SourceGraph& graph) {
  for (const TensorId output : graph.outputs) {
    if (!graph.is_constant(output)) continue;
    const TensorId stored = graph.add_tensor(graph[output].name);
    graph[stored].type = graph[output].type;
    graph[stored].shape = graph[output].shape;
    graph[stored].constant = std::exchange(graph[output].constant, std::nullopt);
    for (Node& node : graph.nodes) std::ranges::replace(node.inputs, output, stored);
    graph.nodes.insert(
        graph.nodes.begin(),
        {.name = graph[stored].name, .op = "Identity", .inputs = {stored}, .outputs = {output}});
  }
}

/// Lets an operator broadcast by itself where its other input has the full shape anyway.
void bypass_expands(SourceGraph& graph) {
  for (Node& node : graph.nodes) {
    if (!node.is_one_of({"Add", "Sub", "Mul", "Div"})) continue;
    for (const size_t side : {0, 1}) {
      const SourceTensor& other = graph[node.inputs[1 - side]];
      const NodeId producer = graph[node.inputs[side]].producer;
      if (producer != kAbsent && graph.nodes[producer].is("Expand") && other.has_fixed_shape() &&
          other.shape == graph[node.outputs[0]].shape) {
        node.inputs[side] = graph.nodes[producer].inputs[0];
      }
    }
  }
}

}  // namespace

bool only_reshapes(const Node& node) {
  return node.is_one_of({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"});
}

void simplify(SourceGraph& graph) {
  graph.link();
  undo_dynamic_quantization(graph);
  std::vector<Node> waiting = std::exchange(graph.nodes, {});
  std::ranges::reverse(waiting);
  while (!waiting.empty()) {
    Node node = std::move(waiting.back());
    waiting.pop_back();
    require_deciding_values(graph, node);
    if (std::optional<std::vector<Node>> parts = expand(graph, node)) {
      for (Node& part : *parts) {
        part.origins.append_range(node.origins);
        part.origins.push_back(node.name);
      }
      waiting.append_range(*parts | std::views::reverse | std::views::as_rvalue);
      continue;
    }
    if (fold_shape(graph, node)) continue;
    find_shapes(graph, node);
    if (!fold_constants(graph, node)) graph.nodes.push_back(std::move(node));
  }
  give_constant_outputs_a_node(graph);
  graph.link();
  bypass_expands(graph);
  absorb_low_pads(graph);
  graph.link();
}

}  // namespace cimc::inline frontend::importer
