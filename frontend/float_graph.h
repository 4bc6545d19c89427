#pragma once

// The float graph, which the importer makes and the quantizer reads. It has the structure of the
// quantized graph in ir/graph.h, with real numbers in place of codes.

#include <cstdint>
#include <limits>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/structure.h"

namespace cimc::inline frontend {

struct FloatValue {
  std::string name;
  Extent extent;
  Quantization given;           // Has scales only where the source model fixes them.
  std::vector<float> constant;  // A constant's elements, with `extent.images` 1.
  std::optional<Edge> source;   // These two are as in the quantized Value.
  std::vector<int32_t> source_channels;

  bool is_constant() const { return !constant.empty(); }
  bool has_given_scales() const { return !given.scale.empty(); }
};

struct FloatConv {
  Window y, x;
  int64_t groups = 1;
  std::vector<float> weights;       // [output][input / groups][y][x]
  std::vector<float> weight_scale;  // For each output, if the source model gives it.
};

using FloatOp = std::variant<FloatConv, Map, Pool, Resample>;

/// What follows a layer's operator, in real numbers and in the order of the fields. Each vector has
/// one entry for each output channel, or is empty. The operator's result is its `sum` on real
/// inputs, over the divisor if a Pool has one; any other divisor or fixed-point unit is in `gain`.
struct FloatEpilogue {
  std::vector<float> gain, shift;  // v = v * gain + shift. A Conv's bias is its shift.

  Combine combine = Combine::kNone;  // v = combine(v, operand * operand_gain + operand_shift)
  std::vector<float> operand_gain, operand_shift;

  std::vector<float> slope;  // v = v < 0 ? v * slope : v
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  /// A serialized ONNX model from a float32 "x" of any shape to "y", element by element; or empty.
  std::string function;
};

/// The fields that the quantized Layer has too mean the same.
struct FloatLayer {
  std::string name, kind;
  FloatOp op;
  Operand input, operand;
  ValueId output = 0;
  int64_t macs = 0;
  FloatEpilogue epilogue;

  /// The source nodes that the host could take over: all of a layer without weights, and those of a
  /// Conv from its second operand or its function on.
  std::vector<std::string> light_nodes;

  bool has_weights() const { return std::holds_alternative<FloatConv>(op); }
};

using FloatGraph = BasicGraph<FloatValue, FloatLayer>;
using FloatNetwork = BasicNetwork<FloatGraph>;

/// A value of a network, float or quantized.
struct ValueRef {
  size_t step = 0;
  ValueId value = 0;
  auto operator<=>(const ValueRef&) const = default;
};

/// The steps of a network that run on the accelerator.
template <class Network>
auto graphs_of(Network& network) {
  const auto as_graph = [](auto& step) { return std::get_if<typename Network::Graph>(&step); };
  return network.steps | std::views::filter(as_graph) |
         std::views::transform([as_graph](auto& step) -> auto& { return *as_graph(step); });
}

template <class Network>
const auto& graph_at(const Network& network, size_t step) {
  return std::get<typename Network::Graph>(network.steps[step]);
}

using support::to_string;  // The next line would hide it.
std::string to_string(const FloatNetwork& network);

/// Checks the rules of the graph. A breach is an internal error that names `after_pass`.
void verify(const FloatNetwork& network, std::string_view after_pass);

}  // namespace cimc::inline frontend
