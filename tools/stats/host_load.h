#pragma once

#include "machine/cost/host_cost.h"
#include "machine/format/program.h"

namespace cimc::inline tools {

/// The host steps of one run, with the conversions and the crossings beside them. The model's own
/// inputs and outputs are taken to come and go as codes, at no cost to the host.
HostLoad host_load(const Program& program);

}  // namespace cimc::inline tools
