#pragma once

#include <vector>

#include "frontend/quantize/calibrate.h"
#include "frontend/quantize/span.h"

namespace cimc::inline frontend {

/// What the errors of one channel cost, for each unit of their square.
struct ErrorWeights {
  double clipping = 0, rounding = 0;
};

/// The spans that a value's channels should cover, so that samples not yet seen fit as well.
///
/// How far a channel's extreme can be trusted differs by layer: edge detectors fire in every image,
/// and late channels in few. So each value gets the margins that would have served best had each
/// calibration sample in turn been the unseen one.
Spans expected_spans(const std::vector<ChannelStatistics>& channels,
                     const std::vector<ErrorWeights>& weights, const Extent& extent,
                     int64_t samples);

}  // namespace cimc::inline frontend
