#pragma once

// The binary form of instructions. docs/isa.md describes it.

#include <cstdint>
#include <string>

#include "machine/format/bytes.h"
#include "machine/isa/isa.h"

namespace cimc::inline machine {

std::string encode_queue(const Queue& queue);

/// Reads all of `in`, and takes its instructions off `budget`, which must not run out.
Queue decode_queue(ByteReader& in, int64_t& budget);

}  // namespace cimc::inline machine
