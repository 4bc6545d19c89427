#pragma once

// What the float graph of the front end and the quantized graph have in common.

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "support/arithmetic.h"
#include "support/range.h"
#include "support/tensor.h"

namespace cimc::inline ir {

using ValueId = int32_t;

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

/// Ties a whole value to a named tensor. The edge's quantization and bytes equal the value's.
struct Port {
  ValueId value = 0;
  Edge edge;
};

/// One stretch of work for the accelerator. Layers come after those that they read, and each
/// reaches an output. Every output is made by a layer.
template <class ValueType, class LayerType>
struct BasicGraph {
  using Value = ValueType;
  using Layer = LayerType;

  std::vector<Value> values;
  std::vector<Layer> layers;
  std::vector<Port> inputs, outputs;
};

/// A whole model. Its steps run in order, and pass tensors by name.
template <class GraphType>
struct BasicNetwork {
  using Graph = GraphType;

  std::string name;
  int64_t opset = 0;  // Of every host step and epilogue function.
  std::vector<TensorInfo> inputs, outputs;
  std::vector<std::variant<Graph, HostStep>> steps;
  int64_t host_macs = 0;     // Of all host steps.
  bool timing_only = false;  // Weights may be missing (empty), and the numbers mean nothing.
};

}  // namespace cimc::inline ir
