#pragma once

#include <map>
#include <vector>

#include "frontend/quantize.h"
#include "frontend/quantize/span.h"

namespace cimc {

/// What the samples made of one channel.
struct ChannelStatistics {
  Span span;
  float mean = 0, variance = 0;
  Span typical;                           // The mean over the samples of each one's own extremes,
  float low_spread = 0, high_spread = 0;  // and their standard deviations.
};

struct Statistics {
  std::vector<ChannelStatistics> channels;  // Empty for a constant.
  std::vector<ChannelStatistics> argument;  // Of the function that makes the value, if one does.
  float grid = 0;  // For an input: a step that divides every element, as with pixels; or 0.
};

struct Calibration {
  int64_t samples = 0;
  std::map<const Graph*, std::vector<Statistics>> values;
  Reference reference;
};

/// Runs the float network once on each sample, several at a time. The result does not depend on the
/// number of threads.
Calibration calibrate(const Network& network, Samples& samples);

}  // namespace cimc
