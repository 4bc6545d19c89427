#pragma once

// The 32-bit commands of an engine's sequencer, and the registers that they change. docs/image.md
// specifies them.

#include <array>
#include <cstdint>
#include <vector>

#include "machine/format/program.h"
#include "machine/isa/opcodes.h"

namespace cimc::inline machine {

using Word = uint32_t;
inline constexpr int64_t kWordBytes = sizeof(Word);

/// Some bits of a word.
struct Bits {
  int first, count;

  constexpr Word mask() const { return (Word{1} << count) - 1; }
  constexpr Word pack(int64_t value) const { return (static_cast<Word>(value) & mask()) << first; }
  constexpr Word get(Word word) const { return word >> first & mask(); }
  constexpr int32_t get_signed(Word word) const {
    return static_cast<int32_t>(word << (32 - first - count)) >> (32 - count);
  }
  constexpr bool holds_signed(int64_t value) const { return get_signed(pack(value)) == value; }
};

enum class Command : uint8_t { kRun, kAddPair, kAdd, kJump };
inline constexpr Bits kCommand{30, 2};
constexpr Word command(Command kind) { return kCommand.pack(static_cast<Word>(kind)); }

/// Adds amount x 2^shifts[scale] to a register.
struct Addition {
  Bits reg, scale, amount;
  std::array<int, 4> shifts;
};

/// kAddPair has both short additions, and kRun the low one. They change values, not steps or rings.
/// Their scales suit counts, the same engine of other cores, pixels and blocks.
inline constexpr Addition kLowAddition{{9, 6}, {7, 2}, {0, 7}, {0, 2, 6, 10}};
inline constexpr Addition kHighAddition{{24, 6}, {22, 2}, {15, 7}, kLowAddition.shifts};

/// kAdd changes a register of any bank.
inline constexpr Bits kBank{26, 4};
inline constexpr Addition kLongAddition{{20, 6}, {18, 2}, {0, 18}, {0, 5, 10, 15}};

/// kRun adds 1 to the counts of the `kRaised` slots, and waits for the `kAwaited` ones.
inline constexpr Bits kRunOpcode{27, 3}, kAwaited{21, kWaitSlots}, kRaised{15, kWaitSlots};
inline constexpr Word kOnlyWait = 0;  // The engine's own instructions count from 1.

/// kJump opens a loop of `kJumpNumber` rounds, closes one, or calls words that lie further back.
enum class Jump : uint8_t { kOpen, kClose, kCall };
inline constexpr Bits kJumpKind{28, 2}, kJumpNumber{0, 28};
inline constexpr Bits kCallLength{20, 8}, kCallDistance{0, 20};
constexpr Word jump(Jump kind) {
  return command(Command::kJump) | kJumpKind.pack(static_cast<Word>(kind));
}

/// A bank has a register for each field, then the count and the engine of each wait slot.
inline constexpr int kRegisters = 64;
inline constexpr int kFirstCountRegister = kRegisters - 2 * kWaitSlots;
inline constexpr int kFirstEngineRegister = kRegisters - kWaitSlots;
inline constexpr int kPieceRegister = kFirstCountRegister - 1;  // Only in the notes.

/// The steps have a bank for each loop, from the outermost inwards.
inline constexpr int kValueBank = 0, kFirstStepBank = 1;
inline constexpr int kRingBeginBank = kFirstStepBank + kMaxLoopDepth;
inline constexpr int kRingSizeBank = kRingBeginBank + 1, kBanks = kRingSizeBank + 1;

using Registers = std::array<std::array<Word, kRegisters>, kBanks>;

/// At the start of a queue, each field has its default, and all else is 0.
Registers reset_registers(Unit unit);

/// The indices in Operation of an engine's instructions.
const std::vector<size_t>& opcodes_of(Unit unit);

/// Numbers that no hardware reads stay out of the image. A file keeps them in the notes, which are
/// the same commands for those numbers alone.
enum class Part : uint8_t { kImage, kNotes };

/// The fields of an instruction that are for the notes, as a bit for each. This depends only on the
/// others.
uint64_t note_fields(const Instruction& instruction, const std::vector<LayerParameters>& layers);

}  // namespace cimc::inline machine
