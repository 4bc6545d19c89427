#pragma once

#include "frontend/quantize/lut.h"
#include "frontend/quantize/weights.h"
#include "ir/graph.h"

namespace cimc::inline frontend {

/// What the sums stand for where the operator has no weights.
SumFormat unweighted_sums(const Graph& graph, const FloatLayer& layer);

/// The layer's float epilogue in codes, without the steps that would change nothing. Its inputs and
/// its output are quantized. `lut` is null unless it has a function.
Epilogue quantize_epilogue(const Graph& graph, const FloatLayer& layer, SumFormat sums,
                           const LutBuilder* lut);

}  // namespace cimc::inline frontend
