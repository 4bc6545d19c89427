#pragma once

// The instruction set. Addresses and strides count bytes, except in the accumulators, where they
// count int32 words. A dense block is [rows][cols][channels] with no gaps.

#include <cstdint>
#include <type_traits>
#include <variant>
#include <vector>

#include "machine/isa/limits.h"
#include "support/range.h"

namespace cimc::inline machine {

/// Engines are numbered: the three of the DRAM channel, then four for each core.
enum class Unit : uint8_t { kFetch, kLoad, kStore, kFeed, kWrite, kArray, kVector };
using EngineId = int64_t;

inline constexpr int64_t kDramEngines = 3, kCoreEngines = 4;

constexpr int64_t engine_count(int64_t cores) { return kDramEngines + kCoreEngines * cores; }
constexpr EngineId engine_id(Unit unit, int64_t core = 0) {
  return static_cast<int64_t>(unit) + (unit < Unit::kFeed ? 0 : kCoreEngines * core);
}
constexpr int64_t core_of(EngineId id) {
  return id < kDramEngines ? 0 : (id - kDramEngines) / kCoreEngines;
}
constexpr Unit unit_of(EngineId id) { return static_cast<Unit>(id - kCoreEngines * core_of(id)); }

/// Weights move ahead of the work that needs them.
constexpr bool moves_weights(EngineId id) {
  return unit_of(id) == Unit::kLoad || unit_of(id) == Unit::kWrite;
}

/// Copies [rows][cols][channels] bytes. Source strides may be 0; none is negative.
struct Transfer {
  int64_t src = 0, src_row = 0, src_col = 0, src_channel = 1;
  int64_t dst = 0, dst_row = 0, dst_col = 0;
  int64_t rows = 1, cols = 1, channels = 1;
};
struct Fetch : Transfer {};  // Features, from DRAM to the SRAM.
struct Store : Transfer {};  // From the SRAM to DRAM.
struct Feed : Transfer {};   // From the SRAM to the core's local buffer.

/// Fetches weights, from their own read-only part of DRAM to the weight buffer.
struct Load {
  int64_t src = 0, dst = 0, bytes = 0;
};

/// Where a sub-operator's first cell lies in the core's arrays.
struct Seat {
  int64_t sub = 0;  // In the parameter table.
  int64_t array = 0, row = 0, col = 0;
};

/// Writes `rows` of a sub-operator's rows from its `first` on, shifted copies and zeros included.
/// `src` is where the weight buffer holds the first compact byte that these rows need.
struct Write : Seat {
  int64_t src = 0, first = 0, rows = 0;
};

/// Sweeps a sub-operator over a dense block of the local buffer, one activation for each tile, and
/// adds to a dense block of accumulators. The first output's first tap lies `pad_top` rows above
/// and `pad_left` columns before the input block. Inputs outside their block drive zero, and sums
/// outside theirs are dropped.
struct Mac : Seat {
  int64_t src = 0, in_rows = 0, in_cols = 0, pad_top = 0, pad_left = 0;
  int64_t dst = 0, rows = 0, cols = 0;
};

/// What all vector instructions do with their [rows][cols][channels] sums.
struct Finish {
  int64_t layer = 0;  // In the parameter table.
  int64_t rows = 1, cols = 1, channels = 1;
  int64_t image = 0, top = 0, left = 0, channel = 0;  // The first element's place in the output.
  int64_t row_step = 1, col_step = 1;                 // How far apart its results lie there.

  /// First, `partials` dense int32 blocks from the SRAM join the sums, by the layer's reduction.
  int64_t partials = 0, partial = 0, partial_stride = 0;

  /// The epilogue's second operand, in the local buffer. Its strides may be 0.
  int64_t operand = 0, operand_row = 0, operand_col = 0;

  /// The codes go to the SRAM. With `spill` 1 there is no epilogue, and the int32 sums go instead.
  int64_t spill = 0, dst = 0, dst_row = 0, dst_col = 0;
};

/// Takes its sums from a dense block of accumulators, and clears them.
struct Drain : Finish {
  int64_t src = 0;
};

/// Takes its sums from windows over a dense block of the local buffer, with the layer's strides and
/// dilations. The pads are as for Mac, but may be negative. A layer that does not pool has a 1x1
/// window. A maximum over padding alone is the least int32.
struct Reduce : Finish {
  int64_t src = 0, in_rows = 0, in_cols = 0, pad_top = 0, pad_left = 0;
  int64_t kernel_rows = 1, kernel_cols = 1;
};

/// Takes its sums through the layer's taps, from a block [in_rows][in_cols][phases][channels] of
/// the local buffer whose first pixel is (in_top, in_left) of the input.
struct Sample : Finish {
  int64_t src = 0, in_rows = 0, in_cols = 0, in_top = 0, in_left = 0;
};

using Operation = std::variant<Fetch, Load, Store, Feed, Write, Mac, Drain, Reduce, Sample>;

/// Null unless it is a vector instruction.
inline const Finish* finish_of(const Operation& operation) {
  return std::visit(
      []<class Op>(const Op& op) -> const Finish* {
        if constexpr (std::is_base_of_v<Finish, Op>) return &op;
        return nullptr;
      },
      operation);
}

/// Holds an instruction back until `engine` has finished `count` instructions. A count of 0 or less
/// is always met.
struct Wait {
  EngineId engine = 0;
  int64_t count = 0;

  auto operator<=>(const Wait&) const = default;
};

/// An instruction's numbers are its fields, in the order of its Opcode, its piece, and the count of
/// each of its waits.
inline constexpr int32_t kMaxFields = 32;
inline constexpr int32_t kPieceNumber = kMaxFields, kFirstWaitNumber = kMaxFields + 1;

/// In each round of a loop, `number` grows `by` this much. Loop 0 is the innermost around the
/// instruction, 1 the next one out, and so on.
struct Step {
  int32_t loop = 0, number = 0;
  int64_t by = 0;

  auto operator<=>(const Step&) const = default;
};

/// `field` starts inside `addresses`, and its steps take it round them. The rows of an access to
/// the SRAM and the bytes of one to the weight buffer wrap too: see machine/isa/rings.h.
struct Ring {
  int32_t field = 0;
  Range addresses;

  auto operator<=>(const Ring&) const = default;
};

struct Instruction {
  Operation operation;
  std::vector<Wait> waits;
  int64_t piece = 0;        // In the debug information.
  std::vector<Ring> rings;  // At most one for each field.
  std::vector<Step> steps;  // Sorted by loop, then number. None is by 0.
};

struct Loop;
using Statement = std::variant<Instruction, Loop>;

/// One engine's code.
using Queue = std::vector<Statement>;

struct Loop {
  int64_t count = 1;
  std::vector<Statement> body;  // Not empty.
};

}  // namespace cimc::inline machine
