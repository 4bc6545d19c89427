#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "ir/graph.h"
#include "machine/target/target.h"

namespace cimc::inline backend {

/// Every `step`th of a range.
struct Strided {
  int64_t first = 0, count = 0, step = 1;

  static Strided of(Range range) { return {range.begin, range.size(), 1}; }
  Range span() const { return {first, first + (count - 1) * step + 1}; }
  bool operator==(const Strided&) const = default;
};

/// One axis of a convolution, as the local buffer sees it: without holes. A core is fed every
/// `step`th input, and runs the dense `window` on those.
///
/// With a dilation of 4, every fourth output reads every fourth input, so there are 4 `phases` that
/// share nothing. Or else the kernel runs as separate `taps`, each a 1x1 kernel on shifted inputs.
struct ConvAxis {
  /// The inputs of a block that are not padding, and how many fed places lie before the first.
  struct Halo {
    Strided inputs;
    int64_t pad = 0;
  };

  ConvAxis() = default;
  ConvAxis(Window source, int64_t inputs, int64_t outputs, bool by_tap);

  Window source;
  int64_t inputs = 1, outputs = 1;
  Window window;
  int64_t step = 1, phases = 1, taps = 1;

  int64_t phase_outputs() const { return ceil_div(outputs, phases); }

  /// The most inputs that `count` adjacent outputs of a phase read.
  int64_t reach(int64_t count) const {
    return std::min(ceil_div(inputs, step), (count - 1) * window.stride + window.kernel);
  }

  Halo halo(Strided block, int64_t tap) const;

  /// The share of its separate taps that do not fall on padding.
  double real_share() const;
};

/// All of a convolution that its mapping depends on.
struct ConvShape {
  ConvAxis y, x;
  int64_t groups = 1, in_channels = 1, out_channels = 1;  // The channels of one group.
  int64_t bias_rows = 0;
  int64_t operand_bytes = 0, output_bytes = 1;  // For each output.

  int64_t channels() const { return groups * out_channels; }
  int64_t weights() const { return channels() * in_channels * y.source.kernel * x.source.kernel; }
  /// With the bias rows.
  int64_t cells() const { return weights() + bias_rows * channels(); }

  /// The same convolution with only `channels` outputs, which are whole groups if it has several.
  ConvShape with_outputs(int64_t channels) const;

  /// Each way to run its dilated axes, by phase or by tap.
  std::vector<ConvShape> variants() const;

  /// Equal for layers that map alike.
  using Key = std::array<int64_t, 18>;
  Key key() const;
};

ConvShape conv_shape(const Graph& graph, const Layer& layer, const Target& target);

/// The activations that one image needs if every column of each does useful work.
int64_t least_activations(const ConvShape& shape, const Target& target);

}  // namespace cimc::inline backend
