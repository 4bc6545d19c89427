#pragma once

#include <vector>

#include "frontend/quantize/calibrate.h"
#include "frontend/quantize/span.h"
#include "ir/graph.h"

namespace cimc::inline frontend {

/// What a value's readers ask of its quantization. With a scale of s, a channel adds about
/// sensitivity * s^2 to the outputs' noise through its own rounding, and weight_noise / s^2 through
/// the rounding of the weights that absorb s.
struct Demand {
  Spans spans;  // To be covered, with a margin for unseen data.
  std::vector<double> sensitivity, weight_noise;
  bool exposed = false;  // Its codes leave the chip as they are.

  /// Every channel matters alike.
  static Demand covering(Spans spans);
};

/// One for each value, worked out backward from the graph's outputs.
std::vector<Demand> find_demands(const Graph& graph, const std::vector<ValueStatistics>& statistics,
                                 int64_t samples);

}  // namespace cimc::inline frontend
