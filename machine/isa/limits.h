#pragma once

// The limits of a program. docs/isa.md states them.

#include <cstdint>

namespace cimc::inline machine {

/// Any address, stride, size or index, and so the size of any memory.
inline constexpr int64_t kMaxNumber = INT32_MAX;

inline constexpr int64_t kMaxCores = 1024;

inline constexpr int64_t kMaxLoopDepth = 12, kMaxRounds = (1 << 28) - 1;

/// The waits that one command of the image carries. Further ones take commands of their own.
inline constexpr int64_t kWaitSlots = 6;

/// What a whole program runs, with its loops unrolled.
inline constexpr int64_t kMaxInstructions = 1 << 30, kMaxWaits = int64_t{1} << 32;

/// What it holds: instructions and loops; their waits, steps and rings; the numbers in its layers'
/// tables. These bound the memory that a small file can ask for.
inline constexpr int64_t kMaxStatements = 1 << 23, kMaxModifiers = 1 << 26;
inline constexpr int64_t kMaxCommands = 1 << 28;  // In the image, with those that calls stand for.
inline constexpr int64_t kMaxTableEntries = 1 << 26, kMaxListLength = (1 << 24) - 1;

/// The events or cycles of one instruction, and of a whole program, so that totals cannot overflow.
inline constexpr int64_t kMaxWork = int64_t{1} << 38, kMaxTotalWork = int64_t{1} << 58;

}  // namespace cimc::inline machine
