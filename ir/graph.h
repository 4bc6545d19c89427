#pragma once

// The graph IR. Import gives it real-valued weights and tails; the quantizer adds the integer
// forms.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "support/arithmetic.h"
#include "support/range.h"
#include "support/tensor.h"

namespace cimc::inline ir {

using ValueId = int32_t;

/// A feature map, stored channels-last. It is an input, a constant, or the output of one layer.
struct Value {
  std::string name;
  Extent extent;
  Quantization quantization;  // Set at import only where the source model gives it.
  int32_t bytes = 1;          // Of a code. Only an output that no layer reads may have 2.

  std::vector<float> constant;  // A constant's elements, with `extent.images` 1,
  std::vector<uint8_t> codes;   // and the same quantized.

  /// The source model's tensor with the same numbers, where there is one. `source_channels` gives
  /// the channel there of each channel here, unless they are the same.
  std::optional<Edge> source;
  std::vector<int32_t> source_channels;
};

/// The channels `first + i * step` of a value, for i below `count`. A step of 0 repeats a channel.
struct Part {
  ValueId value = 0;
  int64_t first = 0, count = 0, step = 1;
};

/// What a layer reads: parts side by side along the channels. Concat, Split, channel Slice, Pad and
/// shuffles are all operands, and move no data. A value with one image, row or column repeats along
/// that axis.
struct Operand {
  std::vector<Part> parts;
  int64_t rows = 1, cols = 1;

  int64_t channels() const {
    int64_t total = 0;
    for (const Part& part : parts) total += part.count;
    return total;
  }
};

/// sum = the sum of weight * (input - zero). Gemm and MatMul are Convs too, and ConvTranspose is a
/// Conv and a Resample.
struct Conv {
  Window y, x;
  int64_t groups = 1;
  std::vector<float> weights;       // [output][input / groups][y][x]. Quantizing may free them.
  std::vector<float> weight_scale;  // For each output; set at import if the source model gives it.
  std::vector<int8_t> codes;        // The weights quantized, in the same order.
};

using Op = std::variant<Conv, Map, Pool, Resample>;

/// What follows a layer's operator, in real numbers and in the order of the fields. Each vector has
/// one entry for each output channel, or is empty. The operator's result is its `sum` on real
/// inputs, over the divisor if a Pool has one; any other divisor or fixed-point unit is in `gain`.
struct Tail {
  std::vector<float> gain, shift;  // v = v * gain + shift. A Conv's bias is its shift.

  Combine combine = Combine::kNone;  // v = combine(v, operand * operand_gain + operand_shift)
  std::vector<float> operand_gain, operand_shift;

  std::vector<float> slope;  // v = v < 0 ? v * slope : v
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  /// A serialized ONNX model from a float32 "x" of any shape to "y", element by element; or empty.
  std::string function;
};

struct Layer {
  std::string name;  // Of the main node in the source model.
  std::string kind;  // What was fused, for people: "Conv+Add+Relu".
  Op op;
  Operand input;
  Operand operand;  // Has parts if the tail combines; as wide and high as the output.
  ValueId output = 0;
  int64_t macs = 0;  // Of the source model's operator.

  Tail tail;
  Epilogue epilogue;  // The tail, quantized.
};

/// Ties a whole value to a named tensor. The edge's quantization and bytes equal the value's.
struct Port {
  ValueId value = 0;
  Edge edge;
};

/// One stretch of work for the accelerator. Layers come after those that they read, and each
/// reaches an output. Every output is made by a layer.
struct Graph {
  std::vector<Value> values;
  std::vector<Layer> layers;
  std::vector<Port> inputs, outputs;
};

/// A whole model. Its steps run in order, and pass tensors by name.
struct Network {
  std::string name;
  int64_t opset = 0;  // Of every host step and tail function.
  std::vector<TensorInfo> inputs, outputs;
  std::vector<std::variant<Graph, HostStep>> steps;
  int64_t host_macs = 0;     // Of all host steps.
  bool timing_only = false;  // Weights may be missing (empty), and the numbers mean nothing.
};

/// Lists the steps, values and layers.
std::string to_string(const Network& network);

/// Checks the rules stated above. A breach is an internal error that names `after_pass`.
void verify(const Network& network, std::string_view after_pass);

}  // namespace cimc::inline ir
