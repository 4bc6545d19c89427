#pragma once

#include <map>
#include <vector>

#include "frontend/quantize/quantize.h"
#include "frontend/quantize/span.h"

namespace cimc::inline frontend {

/// What the samples made of one channel.
struct ChannelStatistics {
  Span span;
  Span runner_up;  // Each end without the sample that set it.
  float mean = 0, variance = 0;
};

struct ValueStatistics {
  std::vector<ChannelStatistics> channels;  // Empty for a constant.
  std::vector<ChannelStatistics> argument;  // Of the function that makes the value, if one does.
  std::optional<Quantization> grid;         // Of an input whose elements lie on one.
};

struct Calibration {
  int64_t samples = 0;
  std::map<const Graph*, std::vector<ValueStatistics>> values;
  Reference reference;
};

/// Runs the float network once on each sample, several at a time. The result does not depend on the
/// number of threads.
Calibration calibrate(const Network& network, Samples& samples);

}  // namespace cimc::inline frontend
