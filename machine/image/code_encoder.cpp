// Commands only add to registers, so a loop's body must leave them as it found them. The encoder
// therefore sets them, before each loop, to what they will hold at the end of its body.

#include <algorithm>
#include <optional>
#include <utility>

#include "machine/image/code.h"
#include "support/error.h"

namespace cimc::inline machine {
namespace {

void require_form(bool holds, std::string_view cause) {
  if (!holds) throw Error("the program", cause, "correct it");
}

/// An addition's bits, if it can add `amount` exactly.
std::optional<Word> pack(const Addition& form, int reg, int32_t amount) {
  for (int scale = 0; scale < std::ssize(form.shifts); ++scale) {
    const int32_t part = amount >> form.shifts[scale];
    if (part << form.shifts[scale] != amount) break;
    if (form.amount.holds_signed(part)) {
      return form.reg.pack(reg) | form.scale.pack(scale) | form.amount.pack(part);
    }
  }
  return std::nullopt;
}

/// Gives each wait the slot that last held its engine, or else the one unused for longest.
class WaitSlots {
 public:
  /// No slot among `taken` is given.
  std::optional<int> holding(EngineId engine, Word taken) const {
    for (int slot = 0; slot < kWaitSlots; ++slot) {
      if (used_[slot] > 0 && engines_[slot] == engine && !(taken >> slot & 1)) return slot;
    }
    return std::nullopt;
  }
  int oldest(Word taken) const {
    const auto age = [&](int slot) { return taken >> slot & 1 ? INT64_MAX : used_[slot]; };
    int best = 0;
    for (int slot = 1; slot < kWaitSlots; ++slot) best = age(slot) < age(best) ? slot : best;
    return best;
  }
  void use(int slot, EngineId engine) { engines_[slot] = engine, used_[slot] = ++uses_; }

 private:
  std::array<EngineId, kWaitSlots> engines_{};
  std::array<int64_t, kWaitSlots> used_{};
  int64_t uses_ = 0;
};

/// A number's steps, from the outermost loop inwards.
using Steps = std::array<Word, kMaxLoopDepth>;

class QueueEncoder {
 public:
  QueueEncoder(Unit unit, Part part, const std::vector<LayerParameters>& layers)
      : unit_(unit), part_(part), layers_(layers), registers_(reset_registers(unit)) {}

  QueueCommands encode(const Queue& queue) {
    add_statements(queue);
    if (!out_.ends.empty()) out_.ends.back() = std::ssize(out_.words);
    return std::move(out_);
  }

 private:
  struct Change {
    int bank = 0, reg = 0;
    int32_t amount = 0;
  };
  struct SteppedWait {
    EngineId engine = 0;
    int32_t count = 0;
    Steps steps{};

    auto operator<=>(const SteppedWait&) const = default;
  };

  void add_statements(const Queue& statements) {
    for (const Statement& statement : statements) {
      std::visit([&](const auto& one) { add(one); }, statement);
    }
  }

  void add_body(const Loop& loop) {
    require_form(depth_ < kMaxLoopDepth, "its loops nest too deeply");
    ++depth_;
    add_statements(loop.body);
    --depth_;
  }

  void add(const Loop& loop) {
    if (is_trial_) return add_body(loop);
    require_form(1 <= loop.count && loop.count <= kMaxRounds && !loop.body.empty(),
                 "a loop is empty, or has too many rounds");
    prepare_for(loop);
    put(jump(Jump::kOpen) | kJumpNumber.pack(loop.count));
    const int64_t outer_runs = runs_;
    runs_ = std::min(runs_ * loop.count, kMaxInstructions);
    add_body(loop);
    put(jump(Jump::kClose));
    runs_ = outer_runs;
  }

  void prepare_for(const Loop& loop) {
    const Registers before = registers_;
    const WaitSlots slots = slots_;
    is_trial_ = true;
    add_body(loop);
    is_trial_ = false;
    slots_ = slots;
    const Registers after = std::exchange(registers_, before);
    for (int bank = 0; bank < kBanks; ++bank) {
      if (after[bank] == before[bank]) continue;
      for (int reg = 0; reg < kRegisters; ++reg) set(bank, reg, after[bank][reg]);
    }
    put_changes(std::nullopt);
  }

  void add(const Instruction& instruction) {
    const std::vector<size_t>& own = opcodes_of(unit_);
    const auto opcode = std::ranges::find(own, instruction.operation.index());
    require_form(opcode != own.end(), "an engine has an instruction that is not its own");
    gather_steps(instruction);
    const Word awaited = part_ == Part::kImage ? set_waits() : 0;
    set_fields(instruction);
    if (part_ == Part::kNotes) set_number(kPieceRegister, instruction.piece, steps_[kPieceNumber]);
    put_run(opcode - own.begin() + 1, awaited);
    if (!is_trial_) out_.ends.push_back(std::ssize(out_.words));
  }

  /// Waits are sorted, so that equal code has equal words whatever their order.
  void gather_steps(const Instruction& instruction) {
    if (depth_ > 0) steps_ = {};
    waits_.clear();
    for (const auto [engine, count] : instruction.waits) {
      waits_.push_back({static_cast<int32_t>(engine), static_cast<int32_t>(count)});
    }
    for (const auto [loop, number, by] : instruction.steps) {
      require_form(0 <= loop && loop < depth_ && 0 <= number &&
                       number < kFirstWaitNumber + std::ssize(waits_),
                   "a step has no loop, or no number");
      Steps& steps =
          number < kFirstWaitNumber ? steps_[number] : waits_[number - kFirstWaitNumber].steps;
      steps[depth_ - 1 - loop] = static_cast<Word>(by);
    }
    std::ranges::sort(waits_);
  }

  /// Gives the slots of the last few waits. Those before them get commands of their own.
  Word set_waits() {
    std::span<const SteppedWait> rest = waits_;
    for (; rest.size() > kWaitSlots; rest = rest.subspan(kWaitSlots)) {
      put_run(kOnlyWait, fill_slots(rest.first(kWaitSlots)));
    }
    return fill_slots(rest);
  }

  Word fill_slots(std::span<const SteppedWait> waits) {
    Word taken = 0;
    std::array<std::optional<int>, kWaitSlots> slots;
    for (size_t i = 0; i < waits.size(); ++i) {
      if ((slots[i] = slots_.holding(waits[i].engine, taken))) taken |= 1 << *slots[i];
    }
    for (size_t i = 0; i < waits.size(); ++i) {
      const int slot = slots[i] ? *slots[i] : slots_.oldest(taken);
      taken |= 1 << slot;
      slots_.use(slot, waits[i].engine);
      set(kValueBank, kFirstEngineRegister + slot, waits[i].engine);
      set_number(kFirstCountRegister + slot, waits[i].count, waits[i].steps);
    }
    return taken;
  }

  void set_fields(const Instruction& instruction) {
    const std::vector<FieldInfo>& fields = opcode_of(instruction.operation).fields;
    const Numbers numbers = numbers_of(instruction.operation);
    const uint64_t notes = note_fields(instruction, layers_);
    for (int32_t i = 0; i < std::ssize(fields); ++i) {
      if ((notes >> i & 1) != (part_ == Part::kNotes)) continue;
      set_number(fields[i].reg, numbers[i], steps_[i]);
      const auto ring = std::ranges::find(instruction.rings, i, &Ring::field);
      const Range addresses = ring == instruction.rings.end() ? Range{} : ring->addresses;
      const Word size = static_cast<Word>(addresses.end) - static_cast<Word>(addresses.begin);
      set(kRingSizeBank, fields[i].reg, size);
      if (size != 0) set(kRingBeginBank, fields[i].reg, addresses.begin);
    }
  }

  void set_number(int reg, int64_t value, const Steps& steps) {
    set(kValueBank, reg, value);
    for (int loop = 0; loop < depth_; ++loop) set(kFirstStepBank + loop, reg, steps[loop]);
  }

  void set(int bank, int reg, int64_t value) {
    const Word wanted = static_cast<Word>(value),
               held = std::exchange(registers_[bank][reg], wanted);
    if (held != wanted && !is_trial_) changes_.emplace_back(bank, reg, wanted - held);
  }

  void put_run(Word opcode, Word awaited) {
    if (is_trial_) return;
    Word raised = 0;
    std::erase_if(changes_, [&](const Change& change) {
      const int slot = change.reg - kFirstCountRegister;
      const bool is_raise =
          change.bank == kValueBank && change.amount == 1 && Range{0, kWaitSlots}.contains(slot);
      if (is_raise) raised |= 1 << slot;
      return is_raise;
    });
    put_changes(command(Command::kRun) | kRunOpcode.pack(opcode) | kAwaited.pack(awaited) |
                kRaised.pack(raised));
  }

  /// Short additions go in pairs, and one that is left over goes in the `run` word.
  void put_changes(std::optional<Word> run) {
    std::optional<Word> low;
    for (const Change& change : changes_) {
      const auto bits = change.bank == kValueBank
                            ? pack(low ? kHighAddition : kLowAddition, change.reg, change.amount)
                            : std::nullopt;
      if (!bits) {
        put_long(change);
      } else if (low) {
        put(command(Command::kAddPair) | *bits | *std::exchange(low, std::nullopt));
      } else {
        low = bits;
      }
    }
    changes_.clear();
    if (run || low) put(run.value_or(command(Command::kAddPair)) | low.value_or(0));
  }

  void put_long(Change change) {
    if (const auto bits = pack(kLongAddition, change.reg, change.amount)) {
      return put(command(Command::kAdd) | kBank.pack(change.bank) | *bits);
    }
    const int32_t low = change.amount & ((1 << kLongAddition.shifts.back()) - 1);
    put_long({change.bank, change.reg, low});
    put_long({change.bank, change.reg, change.amount - low});
  }

  void put(Word word) {
    out_.words.push_back(word);
    out_.runs.push_back(static_cast<int32_t>(runs_));
  }

  Unit unit_;
  Part part_;
  const std::vector<LayerParameters>& layers_;
  QueueCommands out_;
  bool is_trial_ = false;  // A trial only follows the registers, and writes no words.

  Registers registers_;
  WaitSlots slots_;
  int depth_ = 0;
  int64_t runs_ = 1;  // Of the words that are being written.

  std::array<Steps, kFirstWaitNumber> steps_{};  // Of the instruction in hand, by number.
  std::vector<SteppedWait> waits_;
  std::vector<Change> changes_;  // That no word holds yet.
};

}  // namespace

QueueCommands encode_queue(const Queue& queue, EngineId engine, Part part,
                           const std::vector<LayerParameters>& layers) {
  return QueueEncoder(unit_of(engine), part, layers).encode(queue);
}

}  // namespace cimc::inline machine
