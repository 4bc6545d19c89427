#pragma once

#include "ir/graph.h"
#include "machine/target/target.h"
#include "midend/options.h"

namespace cimc::inline backend {

/// Runs a max pool along one axis and then along the other, where that is clearly cheaper. A 13x13
/// window then takes 26 taps in place of 169, for one more map through the SRAM.
///
/// The maximum of codes is a code, so no bit changes. Averages stay whole, since the sums between
/// the two passes would not fit a code.
Network separate_windows(Network network, const Target& target, const PlanOptions& options);

}  // namespace cimc::inline backend
