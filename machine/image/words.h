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

enum class Command : uint8_t { kRun, kAddPair, kAdd, kLoop };
inline constexpr Bits kCommand{30, 2};

/// Adds amount x 32^scale to a register.
struct Addition {
  Bits reg, scale, amount;
};
inline constexpr int kScaleBits = 5;

/// kAddPair has both short additions, and kRun the low one. They change values, not steps or rings.
inline constexpr Addition kLowAddition{{9, 6}, {7, 2}, {0, 7}};
inline constexpr Addition kHighAddition{{24, 6}, {22, 2}, {15, 7}};

/// kAdd changes a register of any bank.
inline constexpr Bits kBank{26, 4};
inline constexpr Addition kLongAddition{{20, 6}, {18, 2}, {0, 18}};

/// kRun adds 1 to the counts of the `kRaised` slots, and waits for the `kAwaited` ones.
inline constexpr Bits kRunOpcode{27, 3}, kAwaited{21, kWaitSlots}, kRaised{15, kWaitSlots};
inline constexpr Word kOnlyWait = 0;  // The engine's own instructions count from 1.

/// kLoop opens a loop of `kLoopNumber` rounds, or closes one whose body has that many words.
inline constexpr Bits kLoopEnds{28, 2}, kLoopNumber{0, 28};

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
