#pragma once

#include <span>
#include <vector>

#include "backend/loops/loop_program.h"

namespace cimc::inline backend {

/// Turns each engine's nest into machine code: offsets into addresses, and buffers that wrap into
/// rings.
std::vector<Queue> encode(std::span<const Nest> nests, std::span<const Buffer> buffers);

}  // namespace cimc::inline backend
