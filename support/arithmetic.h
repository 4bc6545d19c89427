#pragma once

// The integer arithmetic of a layer. The quantizer fills these in, the program's parameter table
// stores them, and the exported model and the simulator must both follow them bit for bit.

#include <cmath>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "support/range.h"
#include "support/tensor.h"

namespace cimc::inline support {

/// real = float(code - zero) * scale[channel]
struct Quantization {
  std::vector<float> scale;  // One for each channel.
  int32_t zero = 0;

  /// Normalized pixels lie on a grid that misses 0, and a temperature in kelvin lies far from it.
  /// For these `zero` is 0, and real = (code - origin[channel]) * scale[channel]. A layer that
  /// reads them subtracts the nearest 8-bit code, and its bias or shift makes up the rest.
  std::vector<float> origin;

  float origin_of(int64_t channel) const {
    return origin.empty() ? static_cast<float>(zero) : origin[channel];
  }
  int32_t zero_of(int64_t channel) const {
    if (origin.empty()) return zero;
    return static_cast<int32_t>(std::lround(std::fmin(std::fmax(origin[channel], 0.0F), 255.0F)));
  }
  /// The real number that the code `zero_of(channel)` stands for.
  double offset_of(int64_t channel) const {
    return (zero_of(channel) - double{origin_of(channel)}) * scale[channel];
  }
};

enum class Combine : uint8_t { kNone, kAdd, kMul, kDiv, kMin, kMax };

/// Turns an int32 sum into an output code, in float32 and in the order of the fields. Each vector
/// but `table` has one entry for each output channel; a step whose vector is empty is skipped.
struct Epilogue {
  std::vector<int32_t> bias;  // v = float(sum + bias), over a pool's divisor if it has one
  std::vector<float> scale;   // v = v * scale
  std::vector<float> shift;   // v = v + shift

  Combine combine = Combine::kNone;   // v = combine(v, r), with r from the second operand:
  std::vector<uint8_t> operand_zero;  // r = float(code - operand_zero)
  std::vector<float> operand_scale;   // r = r * operand_scale
  std::vector<float> operand_shift;   // r = r + operand_shift

  std::vector<float> slope;      // v = max(v, 0) + min(v, 0) * slope
  std::vector<float> low, high;  // v = min(max(v, low), high); both or neither

  std::vector<float> table;  // v = table[clamp(round(v) + table_zero, 0, size - 1)]
  int32_t table_zero = 0;
  std::vector<float> table_scale;  // v = v * table_scale

  int32_t zero = 0;   // code = saturate(round(v) + zero), rounding half to even
  int32_t bytes = 1;  // 1 for uint8 codes, 2 for uint16
};

/// sum = input - zero, element by element.
struct Map {};

/// sum = the sum or the maximum of (input - zero) over the window's taps that are not padding.
/// Every window of a maximum has such a tap.
struct Pool {
  bool maximum = false;
  Window y, x;
  /// For averages whose divisor differs by place: one entry for each output row and column, and
  /// the divisor is float(row's * column's). Both are empty where `scale` holds the divisor.
  std::vector<int32_t> row_divisors, col_divisors;
};

/// One axis of a Resample. Output `o` has the taps [o * taps, (o + 1) * taps).
struct Taps {
  int64_t taps = 1;
  std::vector<int32_t> index;   // The input row or column; inside the input even at weight 0.
  std::vector<int32_t> weight;  // Fixed point, from 0 to 2048.
  std::vector<int32_t> phase;   // One for each output, or empty for all zero.
};

/// sum(y, x, c) = the sum over taps of y.weight * x.weight * (input - zero) at
/// (y.index, x.index, (y.phase + x.phase) * output channels + c).
/// This is Resize, spatial Slice and Pad and, through the phases, DepthToSpace.
struct Resample {
  Taps y, x;
  int64_t phases = 1;  // The input has this many times the output's channels.
};

/// How a tensor of the source model lies on the accelerator: reshaped to `view` and transposed by
/// `order`, its elements are in the row-major order of `extent`.
///
/// A float goes in as QuantizeLinear has it, saturate(round(float32(x) / scale) + zero), with any
/// origin added before the rounding. It comes out as (float(code - zero) - origin) * scale, cast to
/// its type. A uint8 is its own code; an int8 is 128 less.
struct Edge {
  TensorInfo tensor;
  Shape view;
  std::vector<int64_t> order;
  Extent extent;
  Quantization quantization;
  int32_t bytes = 1;  // Of a code.
};

/// A node of the source model that the accelerator cannot run.
struct HostOp {
  std::string node, op, reason;
};

/// What a host step does in one run of the model, counted from its shapes.
struct HostWork {
  int64_t macs = 0;          // Products, in fused and recurrent operators and in subgraphs too.
  int64_t operations = 0;    // All other arithmetic, element by element.
  int64_t bytes = 0;         // That its nodes read and write, weights included.
  bool lower_bound = false;  // Some shape or count of trips depends on the data.
};

/// Operators that run through ONNX Runtime, between two stretches of accelerator work.
struct HostStep {
  std::string model;  // A serialized ONNX model that holds all its data. It links up by names.
  std::vector<HostOp> ops;
  HostWork work;
};

}  // namespace cimc::inline support
