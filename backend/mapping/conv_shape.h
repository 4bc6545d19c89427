#pragma once

#include <array>
#include <cstdint>

#include "ir/graph.h"
#include "machine/target/target.h"

namespace cimc::inline backend {

/// One axis of a convolution, as the local buffer sees it.
struct ConvAxis {
  Window window;
  int64_t inputs = 1, outputs = 1;
  int64_t step = 1;  // A strided 1x1 kernel is fed just the pixels that it uses, and has stride 1.

  /// The most real inputs that `count` adjacent outputs read.
  int64_t reach(int64_t count) const {
    return std::min(inputs, (count - 1) * window.stride + window.span());
  }
};

/// All of a convolution that its mapping depends on.
struct ConvShape {
  ConvAxis y, x;
  int64_t groups = 1, in_channels = 1, out_channels = 1;  // The channels of one group.
  int64_t bias_rows = 0;
  int64_t operand_bytes = 0, output_bytes = 1;  // For each output.

  int64_t weights() const {
    return groups * out_channels * in_channels * y.window.kernel * x.window.kernel;
  }

  /// The same convolution with only `channels` outputs, which are whole groups if it has several.
  ConvShape with_outputs(int64_t channels) const;

  /// Equal for layers that map alike.
  std::array<int64_t, 16> key() const;
};

ConvShape conv_shape(const Graph& graph, const Layer& layer, const Target& target);

/// The size of the layer's second operand, without the axes along which all its parts repeat.
Extent operand_extent(const Graph& graph, const Layer& layer);

/// The activations that one image needs if every column of each does useful work.
int64_t least_activations(const ConvShape& shape, const Target& target);

}  // namespace cimc::inline backend
