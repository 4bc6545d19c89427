#pragma once

#include <cstdint>

#include "machine/format/program.h"

namespace cimc::inline runtime {

/// Throws a Violation for any inconsistency in a program, but for its code.
void check_tables(const Program& program);

/// How many output channels a layer's epilogue has entries for.
int64_t epilogue_channels(const Epilogue& epilogue);

/// The DRAM that a tensor takes, for the whole batch.
Range binding_addresses(const Program& program, const Binding& binding);

}  // namespace cimc::inline runtime
