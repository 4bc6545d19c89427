#include "runtime/verify/check_code.h"

#include <algorithm>
#include <functional>

#include "machine/asm/assembly.h"
#include "machine/isa/cursor.h"
#include "machine/isa/opcodes.h"
#include "runtime/verify/verifier.h"
#include "runtime/verify/violation.h"
#include "support/error.h"

namespace cimc::inline runtime {
namespace {

std::string describe(Place place, std::string_view text) {
  return fmt::format("instruction {} of {} (`{}`)", place.index + 1, engine_name(place.engine),
                     text);
}

/// Loop counts may be anything, and these cannot overflow.
struct Length {
  double instructions = 0, waits = 0;
  int64_t statements = 0, modifiers = 0;

  void add(const Queue& queue, double runs = 1) {
    statements += std::ssize(queue);
    for (const Statement& statement : queue) {
      if (const auto* loop = std::get_if<Loop>(&statement)) {
        add(loop->body, runs * static_cast<double>(std::max<int64_t>(loop->count, 1)));
        continue;
      }
      const auto& one = std::get<Instruction>(statement);
      instructions += runs;
      waits += runs * static_cast<double>(one.waits.size());
      modifiers += std::ssize(one.waits) + std::ssize(one.steps) + std::ssize(one.rings);
    }
  }
};

class QueueChecker {
 public:
  QueueChecker(const Program& program, EngineId engine)
      : program_(program), engines_(engine_count(program.target.cores.count)) {
    next_.engine = static_cast<int32_t>(engine);
  }

  void check(const Queue& queue) {
    for (const Statement& statement : queue) {
      if (const auto* loop = std::get_if<Loop>(&statement)) {
        within([&] { return fmt::format("the loop at {}", next_name()); }, [&] { open(*loop); });
        const int32_t first = next_.index;
        check(loop->body);
        next_.index = static_cast<int32_t>(first + (next_.index - first) * loop->count);
        counts_.pop_back();
      } else {
        const auto& one = std::get<Instruction>(statement);
        within([&] { return describe(next_, to_text(one, depth())); }, [&] { check(one); });
        ++next_.index;
      }
    }
  }

 private:
  int64_t depth() const { return std::ssize(counts_); }
  std::string next_name() const {
    return fmt::format("instruction {} of {}", next_.index + 1, engine_name(next_.engine));
  }

  void open(const Loop& loop) {
    require(depth() < kMaxLoopDepth, "it lies within {} others", kMaxLoopDepth);
    require_within("its count", loop.count, 1, kMaxRounds);
    require(!loop.body.empty(), "it is empty");
    counts_.push_back(loop.count);
  }

  void check(const Instruction& instruction) {
    const Opcode& opcode = opcode_of(instruction.operation);
    require(opcode.unit == unit_of(next_.engine), "this engine has no such instruction");
    const Numbers numbers = numbers_of(instruction.operation);
    check_steps(instruction, std::ssize(opcode.fields));
    uint64_t ringed = 0;
    for (const auto& [field, addresses] : instruction.rings) {
      require_index("field", field, opcode.fields.size());
      const FieldInfo& info = opcode.fields[field];
      require(!(ringed >> field & 1), "{} has two rings", info.name);
      ringed |= uint64_t{1} << field;
      require_within("the start of a ring", addresses.begin, std::max<int64_t>(info.least, 0));
      require_within("the end of a ring", addresses.end, addresses.begin + 1);
      require(addresses.contains(numbers[field]), "{} starts outside its ring", info.name);
    }
    for (int32_t i = 0; i < std::ssize(opcode.fields); ++i) {
      if (ringed >> i & 1) continue;
      check_number(instruction, i, opcode.fields[i].name, numbers[i], opcode.fields[i].least);
    }
    const std::vector<DebugInfo::Piece>& pieces = program_.debug.pieces;
    const int64_t last = check_number(instruction, kPieceNumber, "piece", instruction.piece, 0);
    if (!pieces.empty()) require_index("piece", last, pieces.size());
    for (int32_t number = kFirstWaitNumber; const auto [engine, count] : instruction.waits) {
      require(0 <= engine && engine < engines_, "the target has no {}", engine_name(engine));
      check_number(instruction, number++, "the count of a wait", count, -kMaxNumber);
    }
  }

  void check_steps(const Instruction& instruction, int64_t fields) const {
    const Range others{kPieceNumber, kFirstWaitNumber + std::ssize(instruction.waits)};
    for (const auto [loop, number, by] : instruction.steps) {
      require(0 <= loop && loop < depth(), "a step belongs to no loop");
      require(Range{0, fields}.contains(number) || others.contains(number), "a step has no number");
      require_within("a step", by, -kMaxNumber);
    }
    const auto owner = [](const Step& step) { return std::pair(step.loop, step.number); };
    require(std::ranges::adjacent_find(instruction.steps, std::ranges::greater_equal(), owner) ==
                instruction.steps.end(),
            "its steps are not in the order of their loops and numbers");
  }

  /// Gives the most that the number is in any round.
  int64_t check_number(const Instruction& instruction, int32_t number, std::string_view name,
                       int64_t first, int64_t least) const {
    require_within(name, first, least);
    int64_t low = first, high = first;
    for (int32_t loop = 0; loop < depth(); ++loop) {
      const auto step = std::ranges::lower_bound(instruction.steps, Step{loop, number, INT64_MIN});
      if (step == instruction.steps.end() || step->loop != loop || step->number != number) continue;
      (step->by < 0 ? low : high) += step->by * (counts_[depth() - 1 - loop] - 1);
    }
    require(least <= low && high <= kMaxNumber, "its steps take {} to {}, outside {} to {}", name,
            low < least ? low : high, least, kMaxNumber);
    return high;
  }

  const Program& program_;
  int64_t engines_;
  Place next_;                   // Where the statement in hand first runs.
  std::vector<int64_t> counts_;  // Of the loops around it, from the outermost inwards.
};

}  // namespace

std::string describe(const std::vector<Queue>& queues, Place place) {
  return describe(place, to_text(instruction_at(queues[place.engine], place.index)));
}

void check_length(const Program& program, std::string_view where) {
  Length length;
  for (const Queue& queue : program.prologue) length.add(queue);
  for (const Segment* segment : segments_of(program)) {
    for (const Queue& queue : segment->queues) length.add(queue);
  }
  constexpr std::string_view kRemedy =
      "use a smaller batch or input, or a target with larger memories";
  if (length.instructions > kMaxInstructions || length.waits > kMaxWaits) {
    throw Error(where,
                fmt::format("the program runs {:.0f} instructions with {:.0f} waits, and the "
                            "limits are {} and {}",
                            length.instructions, length.waits, kMaxInstructions, kMaxWaits),
                kRemedy);
  }
  if (length.statements > kMaxStatements || length.modifiers > kMaxModifiers) {
    throw Error(where,
                fmt::format("the program holds {} instructions and loops with {} waits, steps and "
                            "rings, and the limits are {} and {}",
                            length.statements, length.modifiers, kMaxStatements, kMaxModifiers),
                kRemedy);
  }
}

void check_code(const Program& program, const std::vector<Queue>& queues) {
  require(std::ssize(queues) <= engine_count(program.target.cores.count),
          "it has code for engines that its target lacks");
  for (EngineId engine = 0; engine < std::ssize(queues); ++engine) {
    QueueChecker(program, engine).check(queues[engine]);
  }
}

}  // namespace cimc::inline runtime
