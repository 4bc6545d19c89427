#include <fmt/format.h>

#include <algorithm>
#include <numbers>
#include <numeric>

#include "frontend/source/expansion.h"
#include "frontend/source/onnx_io.h"
#include "frontend/source/simplify.h"

namespace cimc::inline frontend::importer {
namespace {

int64_t rank_of(const SourceGraph& graph, TensorId id) {
  return graph[id].shape ? std::ssize(*graph[id].shape) : 0;
}

/// An int32 bias counts in units of the input's scale times the weights'.
TensorId dequantize_bias(Expansion& e, TensorId bias, TensorId x_scale, TensorId w_scale) {
  if (bias == kAbsent) return kAbsent;
  const TensorId real = e.add("Cast", {bias}, {{"to", static_cast<int64_t>(DType::kFloat32)}});
  return e.add("Mul", {real, e.add("Mul", {x_scale, w_scale})});
}

/// Runs `body` on a channels-first tensor, also where the node asks for channels last.
template <class Body>
TensorId channels_first(Expansion& e, const Node& node, int64_t rank, Body body) {
  const TensorId x = e.dequantize(0);
  if (node.integer("channels_last", 0) == 0 || rank < 3) return body(x);
  Shape there(rank), back(rank);
  std::ranges::iota(there, 0);
  std::ranges::iota(back, 0);
  std::ranges::rotate(there.begin() + 1, there.end() - 1, there.end());
  std::ranges::rotate(back.begin() + 1, back.begin() + 2, back.end());
  return e.add("Transpose", {body(e.add("Transpose", {x}, {{"perm", there}}))}, {{"perm", back}});
}

std::optional<std::vector<Node>> expand_qoperator(SourceGraph& graph, const Node& node) {
  Expansion e(graph, node);
  const std::string op = node.op.substr(std::string_view("QLinear").size());
  const TensorId x = e.required(0);
  Attributes attributes = node.attributes;
  attributes.erase("channels_last");
  if (op == "Conv") {
    const TensorId y = channels_first(e, node, rank_of(graph, x), [&](TensorId input) {
      const TensorId weights = e.dequantize(3, 0);
      const TensorId bias = dequantize_bias(e, node.input(8), node.input(1), node.input(4));
      return e.add_main(op, {input, weights, bias}, attributes);
    });
    return e.quantize(y, 6, x);
  }
  if (op == "MatMul" || op == "Add" || op == "Mul") {
    if (rank_of(graph, e.required(1)) > 1 || rank_of(graph, e.required(4)) > 1) return std::nullopt;
    return e.quantize(e.add_main(op, {e.dequantize(0, -2), e.dequantize(3, -1)}), 6, x);
  }
  if (op == "Sigmoid" || op == "LeakyRelu" || op == "AveragePool" || op == "GlobalAveragePool") {
    const auto body = [&](TensorId input) { return e.add_main(op, {input}, attributes); };
    return e.quantize(channels_first(e, node, rank_of(graph, x), body), 3, x);
  }
  if (op == "Concat") {
    std::vector<TensorId> parts{e.dequantize(2)};
    for (size_t i = 5; i < node.inputs.size(); i += 3) parts.push_back(e.dequantize(i));
    return e.quantize(e.add_main(op, parts, attributes), 0, node.inputs[2]);
  }
  return std::nullopt;
}

std::vector<Node> expand_qgemm(SourceGraph& graph, const Node& node) {
  Expansion e(graph, node);
  const TensorId a = e.dequantize(0), b = e.dequantize(3, node.integer("transB", 0) != 0 ? 0 : 1);
  const TensorId bias = dequantize_bias(e, node.input(6), node.input(1), node.input(4));
  Attributes attributes = e.keep({"alpha", "transA", "transB"});
  attributes["beta"] = node.real("alpha", 1);  // Here alpha scales the bias too.
  const TensorId y = e.add_main("Gemm", {a, b, bias}, attributes);
  return node.input(7) == kAbsent ? e.finish() : e.quantize(y, 7, node.inputs[0]);
}

std::vector<Node> expand_gelu(SourceGraph& graph, const Node& node) {
  Expansion e(graph, node);
  const TensorId input = e.required(0);
  const TensorId x = node.op == "BiasGelu" ? e.add("Add", {input, e.required(1)}) : input;
  const TensorId erf =
      e.add_main("Erf", {e.add("Div", {x, e.scalar(std::numbers::sqrt2_v<float>, input)})});
  const TensorId doubled = e.add("Mul", {x, e.add("Add", {erf, e.scalar(1, input)})});
  e.add("Mul", {doubled, e.scalar(0.5F, input)});
  return e.finish();
}

/// FusedConv and FusedGemm are what ONNX Runtime's optimizer saves. The first lists its
/// activation's parameters, and the second names each with a prefix.
std::vector<Node> expand_fused(SourceGraph& graph, const Node& node) {
  constexpr std::string_view kPrefix = "activation_";
  Expansion e(graph, node);
  const std::string activation = node.text("activation", "Identity");
  const std::vector<float> listed = node.reals("activation_params");
  Attributes own, named;
  for (const auto& [key, value] : node.attributes) {
    if (key == "activation" || key == "activation_params") continue;
    (key.starts_with(kPrefix) ? named[key.substr(kPrefix.size())] : own[key]) = value;
  }
  const TensorId x = e.required(0);
  TensorId y =
      e.add_main(node.op == "FusedConv" ? "Conv" : "Gemm", {x, e.required(1), node.input(2)}, own);
  if (node.input(3) != kAbsent) y = e.add("Add", {y, node.inputs[3]});
  if (activation == "Clip" && listed.size() == 2) {
    e.add("Clip", {y, e.scalar(listed[0], x), e.scalar(listed[1], x)});
  } else {
    if (!listed.empty()) named["alpha"] = listed[0];
    if (listed.size() > 1) named["beta"] = listed[1];
    e.add(activation, {y}, named);
  }
  return e.finish();
}

/// With weights, a FusedMatMul belongs on the arrays.
std::optional<std::vector<Node>> expand_fused_matmul(SourceGraph& graph, const Node& node) {
  Expansion e(graph, node);
  std::vector<TensorId> factors{e.required(0), e.required(1)};
  if (node.integer("transBatchA", 0) != 0 || node.integer("transBatchB", 0) != 0 ||
      std::ranges::none_of(factors, [&](TensorId id) { return graph.is_constant(id); }) ||
      !graph[factors[0]].shape || !graph[factors[1]].shape) {
    return std::nullopt;
  }
  for (const size_t i : {0, 1}) {
    Shape order(rank_of(graph, factors[i]));
    if (node.integer(i == 0 ? "transA" : "transB", 0) == 0 || order.size() < 2) continue;
    std::ranges::iota(order, 0);
    std::swap(order[order.size() - 2], order.back());
    factors[i] = e.add("Transpose", {factors[i]}, {{"perm", order}});
  }
  e.add("Mul", {e.add_main("MatMul", factors), e.scalar(node.real("alpha", 1), node.inputs[0])});
  return e.finish();
}

bool is_inference_dropout(const SourceGraph& graph, const Node& node) {
  const TensorId training = node.input(2),
                 mask = node.outputs.size() > 1 ? node.outputs[1] : kAbsent;
  return node.is("Dropout") &&
         (mask == kAbsent ||
          (graph[mask].original && !graph[mask].output && graph[mask].readers.empty())) &&
         (training == kAbsent ||
          (graph.is_constant(training) && graph.integers(training) == Shape{0}));
}

const Node* sole_reader(const SourceGraph& graph, TensorId id, std::string_view op) {
  if (graph[id].output || graph[id].readers.size() != 1) return nullptr;
  const Node& reader = graph.nodes[graph[id].readers[0]];
  return reader.is(op) ? &reader : nullptr;
}

/// Whether `product` is an integer product of `quantizer`'s codes that is only used times its
/// scale.
bool is_rescaled_product(const SourceGraph& graph, const Node& quantizer, const Node& product) {
  if (!(product.is("MatMulInteger") || product.is("ConvInteger")) ||
      product.inputs[0] != quantizer.outputs[0] || product.input(2) != quantizer.outputs[2] ||
      !graph.is_constant(product.inputs[1])) {
    return false;
  }
  const Node* cast = sole_reader(graph, product.outputs[0], "Cast");
  const Node* rescale = cast ? sole_reader(graph, cast->outputs[0], "Mul") : nullptr;
  return rescale && std::ranges::any_of(graph[quantizer.outputs[1]].readers, [&](NodeId id) {
           const Node& scales = graph.nodes[id];
           return scales.is("Mul") && sole_reader(graph, scales.outputs[0], "Mul") == rescale;
         });
}

constexpr std::string_view kWithScales = "the float operator, with the model's own scales";
constexpr ExpandedOperator kExpanded[] = {
    {"QLinearConv", kWithScales},
    {"QLinearMatMul", kWithScales},
    {"com.microsoft.QGemm", kWithScales},
    {"com.microsoft.QLinearAdd", kWithScales},
    {"com.microsoft.QLinearMul", kWithScales},
    {"com.microsoft.QLinearConcat", kWithScales},
    {"com.microsoft.QLinearAveragePool", kWithScales},
    {"com.microsoft.QLinearGlobalAveragePool", kWithScales},
    {"com.microsoft.QLinearLeakyRelu", kWithScales},
    {"com.microsoft.QLinearSigmoid", kWithScales},
    {"com.microsoft.Gelu", "a table in a layer's epilogue"},
    {"com.microsoft.BiasGelu", "a table in a layer's epilogue"},
    {"com.microsoft.QuickGelu", "a table in a layer's epilogue"},
    {"com.microsoft.FusedConv", "Conv and its activation"},
    {"com.microsoft.FusedGemm", "Gemm and its activation"},
    {"com.microsoft.FusedMatMul", "MatMul, if one factor is a constant"},
    {"Swish", "a table in a layer's epilogue"},
    {"ScaledTanh", "a table in a layer's epilogue"},
    {"ParametricSoftplus", "a table in a layer's epilogue"},
    {"ImageScaler", "part of a layer's epilogue"},
    {"Affine", "part of a layer's epilogue"},
    {"Scale", "part of a layer's epilogue"},
    {"Crop", "Slice"},
    {"DynamicSlice", "Slice"},
    {"CastLike", "Cast"},
    {"ConvInteger", "Conv, if it follows DynamicQuantizeLinear"},
    {"MatMulInteger", "MatMul, if it follows DynamicQuantizeLinear"},
    {"Dropout", "nothing, outside training"},
    {"If", "one of its branches, if the condition depends on shapes and constants alone"},
};

}  // namespace

std::vector<Node> expand_swish(SourceGraph& graph, const Node& node, float steepness) {
  Expansion e(graph, node);
  const TensorId x = e.required(0);
  e.add("Mul", {x, e.add_main("Sigmoid", {e.add("Mul", {x, e.scalar(steepness, x)})})});
  return e.finish();
}

void make_weights_unsigned(SourceGraph& graph) {
  const auto holds = [&](TensorId id, DType type) {
    return graph.is_constant(id) && graph[id].type == type;
  };
  for (Node& node : graph.nodes) {
    if ((node.op != "QLinearConv" && node.op != "QLinearMatMul" && node.op != "QGemm") ||
        !holds(node.input(2), DType::kUint8) || !holds(node.input(3), DType::kInt8) ||
        !holds(node.input(5), DType::kInt8)) {
      continue;
    }
    for (const size_t input : {3, 5}) {  // The weights and their zero points.
      Tensor codes = graph.value(node.inputs[input]);
      codes.type = DType::kUint8;
      for (uint8_t& code : codes.as<uint8_t>()) code += 128;
      node.inputs[input] = graph.add_constant(graph[node.inputs[input]].name, codes);
    }
  }
}

std::span<const ExpandedOperator> expanded_operators() { return kExpanded; }

std::optional<std::vector<Node>> expand(SourceGraph& graph, const Node& node) {
  const bool microsoft = node.domain == kMicrosoft;
  if ((!microsoft && !node.domain.empty()) || node.outputs.empty()) return std::nullopt;

  if (microsoft && node.op == "QuickGelu")
    return expand_swish(graph, node, node.real("alpha", 1.702F));
  if (microsoft && node.op == "FusedMatMul") return expand_fused_matmul(graph, node);
  if (microsoft && (node.op == "FusedConv" || node.op == "FusedGemm"))
    return expand_fused(graph, node);
  if (node.op.starts_with("QLinear")) return expand_qoperator(graph, node);
  if (microsoft && node.op == "QGemm") return expand_qgemm(graph, node);
  if (microsoft && (node.op == "Gelu" || node.op == "BiasGelu")) return expand_gelu(graph, node);
  if (microsoft && (node.op == "QuantizeLinear" || node.op == "DequantizeLinear")) {
    const TensorId codes = node.input(node.op == "QuantizeLinear" ? 2 : 0);
    if (codes == kAbsent || node.input(1) == kAbsent || !is_byte(graph[codes].type)) {
      return std::nullopt;
    }
    Node standard = node;
    standard.domain.clear();
    return std::vector{standard};
  }
  if (is_inference_dropout(graph, node)) {
    Expansion e(graph, node);
    e.add_main("Identity", {node.inputs[0]});
    return e.finish();
  }
  if (node.is("If") && graph.is_constant(node.inputs[0])) {
    return read_branch(graph, node, graph.integers(node.inputs[0]) != Shape{0});
  }
  return expand_rare(graph, node);
}

void undo_dynamic_quantization(SourceGraph& graph) {
  std::vector<bool> undone(graph.tensors.size());  // By the quantizer's codes.
  std::vector<Node> nodes;
  for (const Node& node : graph.nodes) {
    if (node.is("DynamicQuantizeLinear") && node.writes().size() == 3 &&
        std::ranges::none_of(node.outputs, [&](TensorId id) { return graph[id].output; })) {
      const auto& products = graph[node.outputs[0]].readers;
      if (graph[node.outputs[1]].readers.size() == products.size() &&
          graph[node.outputs[2]].readers == products &&
          std::ranges::all_of(products, [&](NodeId id) {
            return is_rescaled_product(graph, node, graph.nodes[id]);
          })) {
        // The products now take real numbers, so the scale that undid the quantization is 1.
        graph.set_constant(node.outputs[1], make_tensor(DType::kFloat32, {}, std::vector{1.0F}));
        undone[node.outputs[0]] = true;
        continue;
      }
    }
    if (node.input(0) == kAbsent || !undone[node.inputs[0]]) {
      nodes.push_back(node);
      continue;
    }
    Expansion e(graph, node);
    const Attributes to_float{{"to", static_cast<int64_t>(DType::kFloat32)}};
    TensorId weights = e.add("Cast", {node.inputs[1]}, to_float);
    if (TensorId zero = node.input(3); zero != kAbsent) {
      if (node.is("ConvInteger")) {
        Shape by_filter(std::max<int64_t>(rank_of(graph, node.inputs[1]), 1), 1);
        by_filter[0] = -1;
        zero = e.add("Reshape", {zero, e.integers(by_filter)});
      }
      weights = e.add("Sub", {weights, e.add("Cast", {zero}, to_float)});
    }
    const TensorId x = graph.nodes[graph[node.inputs[0]].producer].inputs[0];
    e.add_main(node.is("ConvInteger") ? "Conv" : "MatMul", {x, weights}, node.attributes);
    nodes.append_range(e.finish());
    graph[node.outputs[0]].original = false;
  }
  graph.nodes = std::move(nodes);
  graph.link();
}

}  // namespace cimc::inline frontend::importer
