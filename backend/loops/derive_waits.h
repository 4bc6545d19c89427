#pragma once

#include <cstdint>
#include <vector>

#include "backend/loops/loop_program.h"

namespace cimc::inline backend {

/// Splits an allocated program into a nest for each engine, with the waits that keep its order
/// wherever two data nodes share an address. This is the one place that makes waits. Nothing else
/// orders the engines, so each runs ahead as far as space allows: that is the double buffering, and
/// the prefetch across layers and groups.
std::vector<Nest> derive_waits(const LoopProgram& program, int64_t cores);

}  // namespace cimc::inline backend
