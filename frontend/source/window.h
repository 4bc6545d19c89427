#pragma once

#include <vector>

#include "frontend/source/graph.h"
#include "support/range.h"

namespace cimc::inline frontend::importer {

/// One spatial axis of a convolution or a pool.
struct SlidingAxis {
  Window window;
  int64_t pad_after = 0;
  int64_t input = 1, output = 1;
};

/// Whether `node` is a Conv, a ConvTranspose or a pool with a kernel.
bool slides(const Node& node);

/// The spatial axes of such a node, with `auto_pad` and `ceil_mode` resolved as runtimes do. Its
/// input and weights must have fixed shapes.
std::vector<SlidingAxis> sliding_axes(const SourceGraph& graph, const Node& node);

/// Writes out what ONNX Runtime would get wrong or refuse: `auto_pad` as pads, and an
/// `output_shape` of full rank as its spatial part. Other nodes, and open shapes, are left alone.
void resolve_windows(const SourceGraph& graph, Node& node);

}  // namespace cimc::inline frontend::importer
