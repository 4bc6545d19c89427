#pragma once

#include <vector>

#include "frontend/quantize/calibrate.h"
#include "frontend/quantize/offsets.h"
#include "frontend/quantize/span.h"

namespace cimc::inline frontend {

/// What a value's readers ask of its quantization. With a scale of s, a channel adds about
/// noise_gain * s^2 to the outputs' noise through its own rounding, and weight_noise / s^2 through
/// the rounding of the weights that absorb s.
struct Sensitivity {
  Spans spans;  // To be covered, less any offset and with a margin for unseen data.
  std::vector<double> noise_gain, weight_noise;
  bool exposed = false;         // Its codes leave the chip as they are,
  std::vector<bool> own_scale;  // and share one scale but for these channels, if it has any.

  /// Every channel matters alike.
  static Sensitivity covering(Spans spans);
};

/// One for each value, worked out backward from the graph's outputs.
std::vector<Sensitivity> find_sensitivities(const FloatGraph& graph,
                                            const GraphStatistics& statistics,
                                            const std::vector<Centring>& centrings);

}  // namespace cimc::inline frontend
