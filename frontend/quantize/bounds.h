#pragma once

// Interval arithmetic over a layer whose inputs are already quantized. No scale need cover more
// than this, and without data it is all that there is to go by.

#include <optional>

#include "frontend/float_graph.h"
#include "frontend/quantize/span.h"
#include "ir/graph.h"

namespace cimc::inline frontend {

/// How to bound a Conv's sums.
enum class ConvBound : uint8_t {
  kNone,      // They may be anything.
  kCertain,   // The worst case, which real data stays far below.
  kEstimate,  // What real data is likely to stay within.
};

/// All that the layer can give, short of its epilogue's function.
Spans interval_bounds(const Graph& graph, const FloatLayer& layer, ConvBound bound);

/// What the weights of each output's taps add up to.
std::vector<int32_t> tap_totals(const Taps& axis);

/// The most that an operator other than Conv can multiply its inputs by.
float amplification(const FloatOp& op);

/// Whether the epilogue is no more than a positive gain, a shift and a clamp.
bool only_scales_and_shifts(const FloatEpilogue& epilogue);

/// If the layer only picks some of its inputs (a copy, a maximum, a nearest neighbour), and so is
/// lossless on their own grid: the positive factor that it applies to each output channel.
std::optional<std::vector<float>> selection_gain(const FloatGraph& graph, const FloatLayer& layer);

}  // namespace cimc::inline frontend
