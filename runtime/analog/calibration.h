#pragma once

#include <cstdint>

#include "machine/format/program.h"
#include "support/tensor.h"

namespace cimc::inline runtime {

/// Enough samples for `calibrate_adcs`. Each costs about three ideal simulations.
inline constexpr int64_t kAdcCalibrationSamples = 8;

/// Sets each sub-operator's `adc_range` from the column sums that all of `samples` give on a chip
/// without errors. It changes nothing else, so it stays verified. A sub-operator that sees no data
/// keeps the range 0, for which the simulator has a rule that needs none. Does nothing to a program
/// for a digital target or for timing only.
void calibrate_adcs(Program& program, Samples& samples);

}  // namespace cimc::inline runtime
