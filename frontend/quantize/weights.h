#pragma once

#include <vector>

#include "frontend/quantize/calibrate.h"
#include "ir/graph.h"

namespace cimc::inline frontend {

/// What a layer's integer sums stand for. With the epilogue's gain and shift applied, the real
/// result plus `output_shift` is (sum + bias) * unit + shift. There is an entry for each output
/// channel, or no bias at all.
struct SumFormat {
  std::vector<int32_t> bias;
  std::vector<float> unit, shift;
};

/// What a layer adds to a channel so that its origin needs no step of its own. A table adds it
/// last.
double output_shift(const Graph& graph, const FloatLayer& layer, int64_t channel);

/// Makes the `codes` of the layer's Conv, which absorb its input's scales. The bias makes up for
/// the inputs' offsets, and for the rounding errors' mean effect.
SumFormat quantize_weights(const Graph& graph, const FloatLayer& layer,
                           const std::vector<ChannelStatistics>& inputs,
                           std::vector<int8_t>& codes);

}  // namespace cimc::inline frontend
