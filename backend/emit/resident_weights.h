#pragma once

#include "backend/emit/build_nests.h"

namespace cimc::inline backend {

/// Puts the weights that stay on the chip in their places: as preloads if it is programmed once,
/// and otherwise by the loop program that this returns, which is the program's prologue.
LoopProgram place_resident_weights(const Plan& plan, ProgramParts& parts);

}  // namespace cimc::inline backend
