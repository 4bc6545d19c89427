#pragma once

#include <cstdint>
#include <span>

#include "backend/loops/loop_program.h"

namespace cimc::inline backend {

/// Gives the buffers of one memory addresses, so that those that are alive at once share none.
/// Returns the end of the highest, which is past `capacity` if it found no way to fit them.
int64_t allocate(std::span<Buffer> buffers, Memory memory, int64_t capacity);

}  // namespace cimc::inline backend
