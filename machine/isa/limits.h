#pragma once

// The limits of a program. docs/isa.md states them.

#include <cstdint>

namespace cimc::inline machine {

/// Any address, stride, size or index, and so the size of any memory.
inline constexpr int64_t kMaxNumber = INT32_MAX;

inline constexpr int64_t kMaxCores = 1024;

/// In a whole program, with its loops unrolled.
inline constexpr int64_t kMaxInstructions = 1 << 22, kMaxWaits = 1 << 24;

/// The events or cycles of one instruction, so that a program's totals cannot overflow.
inline constexpr int64_t kMaxWork = int64_t{1} << 38;

}  // namespace cimc::inline machine
