// Reads the words as a sequencer would in the first round of each loop. It also checks that each
// body leaves the registers as it found them, so that the first round stands for all.

#include <algorithm>
#include <optional>

#include "machine/format/bytes.h"
#include "machine/image/code.h"

namespace cimc::inline machine {
namespace {

/// Runs one part's commands, and stops at each that opens a loop, closes one or gives an
/// instruction.
class Sequencer {
 public:
  struct Stop {
    enum Kind : uint8_t { kEnd, kOpen, kClose, kInstruction } kind = kEnd;
    int64_t number = 0;  // The rounds, or the opcode.

    bool operator==(const Stop&) const = default;
  };
  struct SteppedWait {
    Wait wait;
    std::array<Word, kMaxLoopDepth> steps{};  // From the outermost loop inwards.

    auto operator<=>(const SteppedWait&) const = default;
  };

  Sequencer(std::span<const Word> words, Unit unit, CodeBudget& budget, std::string_view where)
      : words_(words),
        unit_(unit),
        budget_(budget),
        where_(where),
        registers_(reset_registers(unit)) {}

  Stop advance() {
    waits_.clear();
    std::optional<Stop> stop;
    while (!stop && next_ < words_.size()) stop = execute(words_[next_++]);
    require(waits_.empty() || (stop && stop->kind == Stop::kInstruction),
            "a wait has no instruction");
    require(stop || open_.empty(), "a loop does not end");
    std::ranges::sort(waits_);
    return stop.value_or(Stop{});
  }

  int32_t get(int bank, int reg) const { return static_cast<int32_t>(registers_[bank][reg]); }
  int32_t depth() const { return static_cast<int32_t>(open_.size()); }
  const std::vector<SteppedWait>& waits() const { return waits_; }

  void require(bool holds, std::string_view cause) const {
    if (!holds) refuse_malformed(where_, cause);
  }

 private:
  std::optional<Stop> execute(Word word) {
    switch (static_cast<Command>(kCommand.get(word))) {
      case Command::kRun:
        return run(word);
      case Command::kJump:
        return static_cast<Jump>(kJumpKind.get(word)) == Jump::kOpen ? open(word) : close(word);
      case Command::kAddPair:
        add(kValueBank, kHighAddition, word);
        add(kValueBank, kLowAddition, word);
        break;
      case Command::kAdd:
        require(kBank.get(word) < kBanks, "a bank of registers is unknown");
        add(kBank.get(word), kLongAddition, word);
        break;
    }
    return std::nullopt;
  }

  void add(Word bank, const Addition& form, Word word) {
    const auto amount = static_cast<Word>(form.amount.get_signed(word));
    registers_[bank][form.reg.get(word)] += amount << form.shifts[form.scale.get(word)];
  }

  std::optional<Stop> run(Word word) {
    add(kValueBank, kLowAddition, word);
    for (int slot = 0; slot < kWaitSlots; ++slot) {
      const int count = kFirstCountRegister + slot;
      registers_[kValueBank][count] += kRaised.get(word) >> slot & 1;
      if (!(kAwaited.get(word) >> slot & 1)) continue;
      require(--budget_.modifiers >= 0, "it has too many waits");
      SteppedWait& added = waits_.emplace_back(
          Wait{get(kValueBank, kFirstEngineRegister + slot), get(kValueBank, count)});
      for (int loop = 0; loop < depth(); ++loop) {
        added.steps[loop] = registers_[kFirstStepBank + loop][count];
      }
    }
    const Word opcode = kRunOpcode.get(word);
    if (opcode == kOnlyWait) return std::nullopt;
    require(opcode <= opcodes_of(unit_).size(), "an opcode is unknown");
    return Stop{Stop::kInstruction, static_cast<int64_t>(opcodes_of(unit_)[opcode - 1])};
  }

  Stop open(Word word) {
    require(depth() < kMaxLoopDepth, "its loops nest too deeply");
    open_.push_back(registers_);
    return {Stop::kOpen, kJumpNumber.get(word)};
  }

  Stop close(Word word) {
    require(word == jump(Jump::kClose), "a command is unknown");
    require(!open_.empty(), "a loop ends that did not start");
    require(open_.back() == registers_, "a loop's body changes a register for good");
    open_.pop_back();
    return {Stop::kClose};
  }

  std::span<const Word> words_;
  Unit unit_;
  CodeBudget& budget_;
  std::string_view where_;
  size_t next_ = 0;
  Registers registers_;
  std::vector<Registers> open_;     // As they were at the start of each open loop.
  std::vector<SteppedWait> waits_;  // Of the instruction at which it stopped.
};

class QueueDecoder {
 public:
  QueueDecoder(std::span<const Word> image, std::span<const Word> notes, Unit unit,
               const std::vector<LayerParameters>& layers, CodeBudget& budget,
               std::string_view where)
      : image_(image, unit, budget, where),
        notes_(notes, unit, budget, where),
        has_notes_(!notes.empty()),
        layers_(layers),
        budget_(budget) {}

  /// Reads to the end of the open loop, or of the queue.
  Queue statements() {
    using Stop = Sequencer::Stop;
    for (Queue queue;;) {
      const Stop stop = image_.advance();
      image_.require(!has_notes_ || notes_.advance() == stop, "its notes do not match its code");
      if (stop.kind == Stop::kEnd || stop.kind == Stop::kClose) return queue;
      image_.require(--budget_.statements >= 0, "it has too many instructions");
      if (stop.kind == Stop::kInstruction) {
        queue.emplace_back(instruction(stop.number));
        continue;
      }
      Loop loop{stop.number, statements()};
      image_.require(loop.count > 0 && !loop.body.empty(), "a loop is empty");
      queue.emplace_back(std::move(loop));
    }
  }

 private:
  Instruction instruction(size_t opcode) {
    // Which fields are notes follows from the image's own.
    Instruction result = with_fields(opcode, 0);
    if (const uint64_t notes = note_fields(result, layers_)) result = with_fields(opcode, notes);
    if (has_notes_) result.piece = read_number(notes_, kPieceRegister, kPieceNumber, result);
    for (int32_t number = kFirstWaitNumber; const auto& [wait, steps] : image_.waits()) {
      result.waits.push_back(wait);
      for (int32_t loop = 0; loop < image_.depth(); ++loop) {
        add_step(loop, number, static_cast<int32_t>(steps[loop]), result);
      }
      ++number;
    }
    std::ranges::sort(result.steps);
    budget_.modifiers -= std::ssize(result.steps) + std::ssize(result.rings);
    image_.require(budget_.modifiers >= 0, "it has too many steps");
    return result;
  }

  Instruction with_fields(size_t opcode, uint64_t notes) const {
    Instruction result;
    Numbers numbers{};
    const std::vector<FieldInfo>& fields = opcodes()[opcode].fields;
    for (int32_t i = 0; i < std::ssize(fields); ++i) {
      const Sequencer& from = notes >> i & 1 ? notes_ : image_;
      numbers[i] = read_number(from, fields[i].reg, i, result);
      if (const int64_t size = from.get(kRingSizeBank, fields[i].reg); size != 0) {
        result.rings.push_back(
            {i, Range{0, size}.shifted(from.get(kRingBeginBank, fields[i].reg))});
      }
    }
    result.operation = make_operation(opcode, numbers);
    return result;
  }

  /// Gives a number's first value, and adds its steps to `instruction`.
  int64_t read_number(const Sequencer& from, int reg, int32_t number,
                      Instruction& instruction) const {
    for (int32_t loop = 0; loop < from.depth(); ++loop) {
      add_step(loop, number, from.get(kFirstStepBank + loop, reg), instruction);
    }
    return from.get(kValueBank, reg);
  }

  void add_step(int32_t outer_loops, int32_t number, int64_t by, Instruction& instruction) const {
    if (by != 0) instruction.steps.push_back({image_.depth() - 1 - outer_loops, number, by});
  }

  Sequencer image_, notes_;
  bool has_notes_;
  const std::vector<LayerParameters>& layers_;
  CodeBudget& budget_;
};

}  // namespace

Queue decode_queue(std::span<const Word> image, std::span<const Word> notes, EngineId engine,
                   const std::vector<LayerParameters>& layers, CodeBudget& budget,
                   std::string_view where) {
  return QueueDecoder(image, notes, unit_of(engine), layers, budget, where).statements();
}

}  // namespace cimc::inline machine
