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

/// The products of a Conv, ConvTranspose, Gemm or MatMul with fixed shapes; otherwise zero.
int64_t count_macs(const SourceGraph& graph, const Node& node);

}  // namespace cimc::inline frontend::importer
