#pragma once

#include "machine/format/program.h"

namespace cimc {

/// Verifies, times and simulates a program, as far as that is quick. Throws Error if it is refused.
void exercise(const Program& program);

}  // namespace cimc
