#pragma once

#include <span>
#include <string>
#include <vector>

#include "frontend/quantize/calibrate.h"
#include "frontend/quantize/output_meter.h"
#include "ir/graph.h"

namespace cimc::inline frontend {

/// Samples, and what the float model gives for them.
struct References {
  std::span<const Tensors> inputs;
  std::vector<Tensors> outputs;
  OutputMeter meter;
};

/// What a reader is left with if only the values that it reads are rounded.
struct RoundingLoss {
  std::string reader;                 // A layer, a tensor that the host makes, or an output.
  const FloatLayer* layer = nullptr;  // If it is a layer.
  std::vector<ValueRef> values;
  double decibels = 0;  // Against the variation of the reader's result.

  bool at_edge = false;   // The weights of the model all lie to one side of it.
  bool discrete = false;  // Its result is integers, which any rounding may flip.
};

/// The losses of all readers, worst first. A Conv whose weights show that it loses little counts
/// as losing nothing.
std::vector<RoundingLoss> measure_rounding(const FloatNetwork& network, const Network& quantized,
                                           const Calibration& calibration,
                                           const References& references);

}  // namespace cimc::inline frontend
