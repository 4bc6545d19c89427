#pragma once

// What the files that replace one node by several share.

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "frontend/source/graph.h"

namespace cimc::inline frontend::importer {

using Attributes = decltype(Node::attributes);
constexpr std::string_view kMicrosoft = "com.microsoft";

/// Collects the nodes that replace one node.
class Expansion {
 public:
  Expansion(SourceGraph& graph, const Node& node) : graph_(graph), node_(node) {}

  TensorId add(std::string op, std::vector<TensorId> inputs, Attributes attributes = {}) {
    while (inputs.back() == kAbsent) inputs.pop_back();
    const TensorId output = graph_.add_tensor(fmt::format("{}/{}", node_.name, op));
    nodes_.push_back({.name = graph_[output].name,
                      .op = std::move(op),
                      .inputs = std::move(inputs),
                      .outputs = {output},
                      .attributes = std::move(attributes)});
    return output;
  }

  /// The node that does the real work keeps the name.
  TensorId add_main(std::string op, std::vector<TensorId> inputs, Attributes attributes = {}) {
    const TensorId output = add(std::move(op), std::move(inputs), std::move(attributes));
    nodes_.back().name = node_.name;
    return output;
  }

  TensorId required(size_t input) const {
    if (node_.input(input) != kAbsent) return node_.inputs[input];
    graph_.reject(node_, fmt::format("it lacks input {}", input));
  }

  /// Dequantizes an input, whose scale and zero point come next.
  TensorId dequantize(size_t input, int64_t axis = 1) {
    return add("DequantizeLinear", {required(input), required(input + 1), node_.input(input + 2)},
               {{"axis", axis}});
  }

  /// Ends by quantizing `result` with the scale at that input and the zero point after it.
  std::vector<Node> quantize(TensorId result, size_t scale, TensorId typed_like) {
    TensorId zero = node_.input(scale + 1);
    if (zero == kAbsent && graph_[typed_like].type == DType::kInt8) {
      zero = graph_.add_constant(node_.name + "/zero", Tensor::zeros(DType::kInt8, {}));
    }
    add("QuantizeLinear", {result, required(scale), zero});
    return finish();
  }

  TensorId reals(Shape shape, const std::vector<float>& values, TensorId typed_like) {
    const Tensor tensor = make_tensor(DType::kFloat32, std::move(shape), values);
    const DType type = graph_[typed_like].type;
    return graph_.add_constant(node_.name + "/constant",
                               is_float(type) ? cast(tensor, type) : tensor);
  }

  TensorId scalar(float value, TensorId typed_like) { return reals({}, {value}, typed_like); }

  TensorId integers(const Shape& values) {
    return graph_.add_constant(node_.name + "/constant",
                               make_tensor(DType::kInt64, {std::ssize(values)}, values));
  }

  /// The node's attributes of these names.
  Attributes keep(std::initializer_list<std::string_view> names) const {
    Attributes kept = node_.attributes;
    std::erase_if(kept, [&](auto& entry) { return !std::ranges::contains(names, entry.first); });
    return kept;
  }

  std::vector<Node> finish() {
    nodes_.back().outputs = {node_.outputs[0]};
    return std::move(nodes_);
  }

 private:
  SourceGraph& graph_;
  const Node& node_;
  std::vector<Node> nodes_;
};

/// x * sigmoid(steepness * x)
std::vector<Node> expand_swish(SourceGraph& graph, const Node& node, float steepness);

/// The part of `expand` for standard operators that are old, rare or badly served by libonnx.
std::optional<std::vector<Node>> expand_rare(SourceGraph& graph, const Node& node);

/// The part of that for nodes that ONNX Runtime cannot load.
std::optional<std::vector<Node>> expand_unsupported(SourceGraph& graph, const Node& node);

}  // namespace cimc::inline frontend::importer
