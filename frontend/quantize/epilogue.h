#pragma once

#include "frontend/quantize/curve.h"
#include "frontend/quantize/weights.h"
#include "ir/graph.h"

namespace cimc::inline frontend {

/// The layer's tail as an epilogue, without the steps that would change nothing. Its inputs and its
/// output are quantized. `curve` is null unless the tail has a function.
Epilogue quantize_tail(const Graph& graph, const Layer& layer, SumFormat sums, const Curve* curve);

}  // namespace cimc::inline frontend
