#pragma once

#include <vector>

#include "frontend/quantize/calibrate.h"
#include "ir/graph.h"

namespace cimc::inline frontend {

/// What a layer's integer sums stand for. With the tail's gain and shift applied, the real result
/// is (sum + bias) * unit + shift. There is an entry for each output channel, or no bias at all.
struct SumFormat {
  std::vector<int32_t> bias;
  std::vector<float> unit, shift;
};

/// Fills in the codes of the layer's Conv, which absorb its input's scales, and frees its weights.
/// The bias makes up for the rounding errors' mean effect, from the input channels' means.
SumFormat quantize_weights(const Graph& graph, Layer& layer,
                           const std::vector<ChannelStatistics>& inputs);

}  // namespace cimc::inline frontend
