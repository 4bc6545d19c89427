// Standard operators that libonnx or ONNX Runtime mishandles, and the experimental ones that old
// converters from Caffe, Core ML and Keras wrote.

#include <fmt/format.h>

#include <algorithm>

#include "frontend/source/expansion.h"

namespace cimc::inline frontend::importer {
namespace {

using Parts = std::optional<std::vector<Node>>;

/// Before opset 21 it has a scale and a bias for each group, not for each channel.
Parts expand_group_norm(SourceGraph& graph, const Node& node) {
  if (graph.opsets.at("") >= 21) return std::nullopt;
  Expansion e(graph, node);
  const TensorId x = e.required(0);
  const TensorId groups = e.add("Reshape", {x, e.integers({0, node.integer("num_groups", 1), -1})});
  const TensorId normal = e.add_main("InstanceNormalization",
                                     {groups, e.required(1), e.required(2)}, e.keep({"epsilon"}));
  e.add("Reshape", {normal, e.add("Shape", {x})});
  return e.finish();
}

/// libonnx cannot infer its shapes unless it names its axes. Before opset 9 flags stand for them.
Parts expand_mean_variance_norm(SourceGraph& graph, const Node& node) {
  constexpr float kEpsilon = 1e-9F;  // As ONNX defines the operator.
  Expansion e(graph, node);
  const TensorId x = e.required(0);
  const bool across_channels = node.integer("across_channels", 0) != 0;
  const Shape axes = node.integers("axes", across_channels ? Shape{0, 1, 2, 3} : Shape{0, 2, 3});
  const auto mean = [&](TensorId id) {
    return graph.opsets.at("") < 18 ? e.add("ReduceMean", {id}, {{"axes", axes}})
                                    : e.add("ReduceMean", {id, e.integers(axes)});
  };
  const TensorId centred = e.add_main("Sub", {x, mean(x)});
  if (node.integer("normalize_variance", 1) == 0) return e.finish();
  const TensorId deviation = e.add("Sqrt", {mean(e.add("Mul", {centred, centred}))});
  e.add("Div", {centred, e.add("Add", {deviation, e.scalar(kEpsilon, x)})});
  return e.finish();
}

Parts expand_affine(SourceGraph& graph, const Node& node) {
  Expansion e(graph, node);
  const TensorId x = e.required(0);
  const float gain = node.real(node.is("Affine") ? "alpha" : "scale", 1);
  std::vector<float> shift = node.reals("bias");
  if (shift.empty()) shift = {node.real("beta", 0)};
  const Shape shape = shift.size() == 1 ? Shape{} : Shape{std::ssize(shift), 1, 1};
  e.add("Add", {e.add_main("Mul", {x, e.scalar(gain, x)}), e.reals(shape, shift, x)});
  return e.finish();
}

/// alpha * function(beta * x)
Parts expand_scaled(SourceGraph& graph, const Node& node, std::string function) {
  Expansion e(graph, node);
  const TensorId x = e.required(0);
  const TensorId argument = e.add("Mul", {x, e.scalar(node.real("beta", 1), x)});
  e.add("Mul", {e.add_main(std::move(function), {argument}), e.scalar(node.real("alpha", 1), x)});
  return e.finish();
}

Parts expand_crop(SourceGraph& graph, const Node& node) {
  Expansion e(graph, node);
  const Shape border = node.integers("border"), size = node.integers("scale");
  if (border.size() != 4 || (!size.empty() && size.size() != 2)) {
    graph.reject(node, "it needs four numbers as its 'border', and two or none as its 'scale'");
  }
  const Shape starts{border[1], border[0]}, margins{border[3], border[2]};
  Shape ends;
  for (const size_t i : {0, 1}) {
    ends.push_back(!size.empty()    ? starts[i] + size[i]
                   : margins[i] > 0 ? -margins[i]
                                    : kMaxElements);
  }
  e.add_main("Slice", {e.required(0), e.integers(starts), e.integers(ends), e.integers({2, 3})});
  return e.finish();
}

Parts expand_cast_like(SourceGraph& graph, const Node& node) {
  Expansion e(graph, node);
  const DType type = graph[e.required(1)].type;
  if (!is_plain(type)) return std::nullopt;
  e.add_main("Cast", {e.required(0)}, {{"to", static_cast<int64_t>(type)}});
  return e.finish();
}

/// libonnx turns the attributes of an old Clip or Pad into float32 inputs, whatever its type.
Parts retype_arguments(SourceGraph& graph, const Node& node) {
  const DType type = graph[node.inputs[0]].type;
  if (!is_float(type) || type == DType::kFloat32) return std::nullopt;
  Expansion e(graph, node);
  std::vector<TensorId> inputs = node.inputs;
  for (TensorId& id : inputs) {
    if (id == kAbsent || graph[id].type != DType::kFloat32) continue;
    id = e.add("Cast", {id}, {{"to", static_cast<int64_t>(type)}});
  }
  if (inputs == node.inputs) return std::nullopt;
  e.add_main(node.op, inputs, node.attributes);
  return e.finish();
}

/// Runtimes take a list of one number as a Range's bound, and libonnx does not.
Parts expand_range_of_lists(SourceGraph& graph, const Node& node) {
  const auto is_list = [&](TensorId id) { return graph[id].shape == Shape{1}; };
  if (std::ranges::none_of(node.reads(), is_list)) return std::nullopt;
  Expansion e(graph, node);
  std::vector<TensorId> bounds;
  for (const TensorId id : node.reads())
    bounds.push_back(is_list(id) ? e.add("Squeeze", {id}) : id);
  e.add_main("Range", bounds);
  return e.finish();
}

/// Optimizers fold a constant mask into the bias, where it would be rounded with the scores.
Parts split_mask_from_bias(SourceGraph& graph, const Node& node) {
  constexpr float kMildestMask = -1e8;  // A milder bias may undo an input's offset.
  const TensorId bias = node.input(2);
  if (bias == kAbsent || !graph.is_constant(bias) || !is_float(graph[bias].type) ||
      node.real("beta", 1) != 1) {
    return std::nullopt;
  }
  const Floats numbers(graph[bias]);
  std::vector<float> rest(std::from_range, numbers.span()), mask(rest.size());
  int64_t masked = 0;
  for (size_t i = 0; i < rest.size(); ++i) {
    if (!(rest[i] <= kMildestMask)) continue;
    std::swap(rest[i], mask[i]);
    ++masked;
  }
  if (masked == 0 || masked == std::ssize(rest)) return std::nullopt;
  Expansion e(graph, node);
  const Shape shape = *graph[bias].shape;
  const TensorId scores = e.add_main(
      "Gemm", {e.required(0), e.required(1), e.reals(shape, rest, bias)}, node.attributes);
  e.add("Add", {scores, e.reals(shape, mask, bias)});
  return e.finish();
}

/// An empty cache of keys would otherwise keep its Concat on the host.
Parts drop_empty_parts(const SourceGraph& graph, Node node) {
  const auto is_empty = [&](TensorId id) {
    return id != kAbsent && graph[id].has_fixed_shape() && element_count(*graph[id].shape) == 0;
  };
  if (std::erase_if(node.inputs, is_empty) == 0 || node.inputs.empty()) return std::nullopt;
  return Parts({std::move(node)});
}

}  // namespace

Parts expand_unsupported(SourceGraph& graph, const Node& node) {
  if (node.is("Swish")) return expand_swish(graph, node, node.real("alpha", 1));
  if (node.is_one_of({"Clip", "Pad"}) && node.input(0) != kAbsent)
    return retype_arguments(graph, node);
  if (node.is("Range")) return expand_range_of_lists(graph, node);
  if (node.is("GroupNormalization")) return expand_group_norm(graph, node);
  return std::nullopt;
}

Parts expand_rare(SourceGraph& graph, const Node& node) {
  if (node.is("MeanVarianceNormalization")) return expand_mean_variance_norm(graph, node);
  if (node.is_one_of({"ImageScaler", "Affine", "Scale"})) return expand_affine(graph, node);
  if (node.is("ScaledTanh")) return expand_scaled(graph, node, "Tanh");
  if (node.is("ParametricSoftplus")) return expand_scaled(graph, node, "Softplus");
  if (node.is("Crop")) return expand_crop(graph, node);
  if (node.is("CastLike")) return expand_cast_like(graph, node);
  if (node.is("Gemm")) return split_mask_from_bias(graph, node);
  if (node.is("Concat")) return drop_empty_parts(graph, node);
  if (node.is("DynamicSlice")) {
    Node slice = node;
    slice.op = "Slice";
    return Parts({std::move(slice)});
  }
  return expand_unsupported(graph, node);
}

}  // namespace cimc::inline frontend::importer
