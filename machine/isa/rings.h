#pragma once

// Any field with a ring wraps from round to round. A few accesses also wrap within one instruction:
// the rows that it reads or writes in the SRAM, and the bytes in the weight buffer.

#include <cstdint>
#include <optional>

#include "machine/isa/isa.h"

namespace cimc::inline machine {

constexpr int64_t wrapped(int64_t address, Range ring) {
  if (ring.contains(address)) return address;
  const int64_t rest = (address - ring.begin) % ring.size();
  return rest + (rest < 0 ? ring.end : ring.begin);
}

/// The ring of the access that wraps within an instruction, if it has one: that of a Fetch's,
/// Load's or vector instruction's `dst`, or of a Store's, Feed's or Write's `src`.
std::optional<Range> access_ring(const Instruction& instruction);

/// An access of rows or bytes, cut where it wraps.
struct WrappedAccess {
  int64_t before = 0, after = 0;  // How many lie before the cut, and after it.
  int64_t restart = 0;            // The address of the first after it.
};

/// `count` rows lie `stride` apart from `start` on. Those that would start at or past the ring's
/// end start one ring size earlier.
constexpr WrappedAccess wrap_access(int64_t start, int64_t count, int64_t stride,
                                    const std::optional<Range>& ring) {
  if (!ring || start + (count - 1) * stride < ring->end) return {count};
  const int64_t before = ceil_div(ring->end - start, stride);
  return {before, count - before, start + before * stride - ring->size()};
}

}  // namespace cimc::inline machine
