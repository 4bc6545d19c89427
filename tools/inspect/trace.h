#pragma once

#include "support/files.h"
#include "tools/driver.h"

namespace cimc::inline tools {

/// Chrome's trace event format: a process for the DRAM channel and for each core, a thread for each
/// engine, and a slice for each instruction.
void write_trace(const CompiledModel& model, OutputFile& file);

}  // namespace cimc::inline tools
