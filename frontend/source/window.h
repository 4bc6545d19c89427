#pragma once

#include <algorithm>
#include <vector>

#include "frontend/source/graph.h"
#include "support/range.h"

namespace cimc::inline frontend::importer {

/// One spatial axis of a convolution or a pool.
struct SlidingAxis {
  Window window;
  int64_t pad_after = 0;
  int64_t input = 1, output = 1;

  /// How far the last window reaches past the input.
  int64_t overhang() const {
    return std::max<int64_t>(
        (output - 1) * window.stride + window.span() - window.pad_before - input, 0);
  }
};

/// Whether `node` is a Conv, a ConvTranspose or a pool with a kernel.
bool slides(const Node& node);

/// The spatial axes of such a node, with `auto_pad` and `ceil_mode` resolved as runtimes do. Its
/// input and weights must have fixed shapes.
std::vector<SlidingAxis> sliding_axes(const SourceGraph& graph, const Node& node);

/// How many of each output's taps fall in the input, or in the input and its padding.
std::vector<int32_t> count_taps(const SlidingAxis& axis, bool with_padding);

/// Writes out what ONNX Runtime would get wrong or refuse: `auto_pad` as pads, and an
/// `output_shape` of full rank as its spatial part. Other nodes, and open shapes, are left alone.
void resolve_windows(const SourceGraph& graph, Node& node);

}  // namespace cimc::inline frontend::importer
