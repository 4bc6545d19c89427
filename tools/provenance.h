#pragma once

// A program's printed graph ends with the fingerprint of the model that it was compiled from.

#include <cstdint>

#include "machine/program.h"

namespace cimc {

void record_source(Program& program, uint64_t fingerprint);

/// False also for a program that records no source, such as one written by hand.
bool has_other_source(const Program& program, uint64_t fingerprint);

}  // namespace cimc
