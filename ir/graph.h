#pragma once

// The quantized graph, which the front end hands to the planner.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/structure.h"

namespace cimc::inline ir {

/// A feature map, stored channels-last. It is an input, a constant, or the output of one layer.
struct Value {
  std::string name;
  Extent extent;
  Quantization quantization;
  int32_t bytes = 1;           // Of a code. Only an output that no layer reads may have 2.
  std::vector<uint8_t> codes;  // A constant's elements, with `extent.images` 1.

  /// The source model's tensor with the same numbers, where there is one. `source_channels` gives
  /// the channel there of each channel here, unless they are the same.
  std::optional<Edge> source;
  std::vector<int32_t> source_channels;

  bool is_constant() const { return !codes.empty(); }
};

/// sum = the sum of code * (input - zero). Gemm and MatMul are Convs too, and ConvTranspose is a
/// Conv and a Resample.
struct Conv {
  Window y, x;
  int64_t groups = 1;
  std::vector<int8_t> codes;  // [output][input / groups][y][x]
};

using Op = std::variant<Conv, Map, Pool, Resample>;

struct Layer {
  std::string name;  // Of the main node in the source model.
  std::string kind;  // What was fused, for people: "Conv+Add+Relu".
  Op op;
  Operand input;
  Operand operand;  // Has parts if the epilogue combines; as wide and high as the output.
  ValueId output = 0;
  int64_t macs = 0;  // Of the source model's operator.
  Epilogue epilogue;
};

using Graph = BasicGraph<Value, Layer>;
using Network = BasicNetwork<Graph>;

/// Lists the steps, values and layers.
std::string to_string(const Network& network);

/// Checks the rules stated above. A breach is an internal error that names `after_pass`.
void verify(const Network& network, std::string_view after_pass);

}  // namespace cimc::inline ir
