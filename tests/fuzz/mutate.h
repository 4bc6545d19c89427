#pragma once

#include <cstdint>

#include "machine/format/program.h"

namespace cimc {

/// Changes one value of a program. Changed bytes seldom get past the loader and the verifier, and
/// this is what reaches the simulator.
void mutate(Program& program, uint32_t seed);

}  // namespace cimc
