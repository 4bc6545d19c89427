#pragma once

#include <set>
#include <string>

#include "frontend/float_graph.h"
#include "frontend/quantize/calibrate.h"
#include "ir/graph.h"

namespace cimc::inline frontend {

/// The names of values that leave the chip with 16 bits whatever their size.
using WideOutputs = std::set<std::string>;

/// Whether a value could: it leaves the chip, no layer reads it, and it is more than a copy.
bool can_widen(const FloatGraph& graph, ValueId id);

/// Chooses every scale, weight code and epilogue of a prepared network. Without a calibration,
/// scales come from what each layer can give. If that is unknown, or the network is for timing
/// only, the epilogues have their real shapes but arbitrary numbers, and no Conv has codes.
Network quantize(const FloatNetwork& network, const Calibration* calibration,
                 const WideOutputs& wide = {});

}  // namespace cimc::inline frontend
