#pragma once

// Codes usually reach down or up to zero, which a Relu and a window's padding need. A pressure of
// 1013 +- 5 would then get three of them. Such a channel is coded from an offset instead.

#include <vector>

#include "frontend/float_graph.h"
#include "frontend/quantize/calibrate.h"

namespace cimc::inline frontend {

/// The channels of a value that get codes apart from the others. Either vector may be empty.
struct Centring {
  std::vector<float> offset;    // The codes cover the channel less this.
  std::vector<bool> own_scale;  // An output's channel that the common scale would blur.

  bool has_own_scale(int64_t channel) const { return !own_scale.empty() && own_scale[channel]; }
};

/// One for each value. `shared` has the bytes of a code for each output whose channels would share
/// a scale, and 0 for other values.
std::vector<Centring> find_centrings(const FloatGraph& graph, const GraphStatistics& statistics,
                                     std::vector<int32_t> shared);

bool reads_an_offset(const FloatLayer& layer, const std::vector<Centring>& centrings);

}  // namespace cimc::inline frontend
