#pragma once

// Calibrates and quantizes, runs the result on samples that did not set its scales, and mends the
// tensors that collapse.

#include <functional>

#include "frontend/quantize/remedies.h"

namespace cimc::inline frontend {

/// Imports the model again, with these nodes on the host.
using Reimport = std::function<FloatNetwork(const HostNodes&)>;

struct CalibratedNetwork {
  Network network;
  QuantizationReport report;
};

/// Reads each sample once. `reimport` is null if nothing may move to the host.
CalibratedNetwork calibrate_and_quantize(FloatNetwork network, Samples& samples,
                                         const Reimport& reimport);

}  // namespace cimc::inline frontend
