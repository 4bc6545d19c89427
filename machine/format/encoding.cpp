#include "machine/format/encoding.h"

#include <algorithm>
#include <bit>

#include "machine/isa/limits.h"
#include "machine/isa/opcodes.h"

namespace cimc::inline machine {
namespace {

// An instruction's first number is its opcode, plus kOpcodeSlots times its number of waits.
constexpr uint64_t kOpcodeSlots = 16;
static_assert(kOpcodeCount <= kOpcodeSlots);

/// What encoder and decoder both remember of a queue. Numbers are stored as differences from it.
struct History {
  History() {
    for (size_t opcode = 0; opcode < kOpcodeCount; ++opcode) last[opcode] = usual_numbers(opcode);
  }

  std::array<Numbers, kOpcodeCount> last;
  int64_t piece = 0;
  std::vector<int64_t> waited_by_engine;
  std::array<int64_t, kDramEngines + kCoreEngines> waited_by_unit{};
};

/// Most waits are for an engine's next instructions, or for the same count on many cores.
class WaitCounts {
 public:
  static constexpr uint64_t kGuesses = 3;

  WaitCounts(History& history, EngineId engine)
      : on_engine_(slot(history.waited_by_engine, engine)),
        on_unit_(history.waited_by_unit[static_cast<size_t>(unit_of(engine))]) {}

  std::array<int64_t, kGuesses> guesses() const {
    return {wrapping_add(on_engine_, 1), wrapping_add(on_engine_, 2), on_unit_};
  }
  int64_t last() const { return on_engine_; }
  void record(int64_t count) { on_engine_ = on_unit_ = count; }

 private:
  static int64_t& slot(std::vector<int64_t>& counts, EngineId engine) {
    if (engine >= std::ssize(counts)) counts.resize(engine + 1);
    return counts[engine];
  }

  int64_t &on_engine_, &on_unit_;
};

bool is_engine(EngineId engine) { return 0 <= engine && engine < engine_count(kMaxCores); }

void put_waits(std::string& out, const std::vector<Wait>& waits, History& history) {
  EngineId previous = 0;
  for (const Wait& wait : waits) {
    ensure(is_engine(wait.engine), "a wait names no engine");
    WaitCounts counts(history, wait.engine);
    const auto guesses = counts.guesses();
    const uint64_t guess = std::ranges::find(guesses, wait.count) - guesses.begin();
    put_unsigned(out, guess + (WaitCounts::kGuesses + 1) * zigzag(wait.engine - previous));
    if (guess == WaitCounts::kGuesses) put_signed(out, wrapping_sub(wait.count, counts.last()));
    counts.record(wait.count);
    previous = wait.engine;
  }
}

std::vector<Wait> get_waits(ByteReader& in, size_t size, History& history) {
  if (size > in.left()) in.refuse("it ends within an instruction");
  std::vector<Wait> waits(size);
  EngineId previous = 0;
  for (Wait& wait : waits) {
    const uint64_t head = in.get_unsigned(), guess = head % (WaitCounts::kGuesses + 1);
    wait.engine = previous += unzigzag(head / (WaitCounts::kGuesses + 1));
    if (!is_engine(wait.engine)) in.refuse("a wait names no engine");
    WaitCounts counts(history, wait.engine);
    wait.count = guess < WaitCounts::kGuesses ? counts.guesses()[guess]
                                              : wrapping_add(counts.last(), in.get_signed());
    counts.record(wait.count);
  }
  return waits;
}

/// Writes a mask of the differences that are not zero, then those. Bit 0 stands for the piece.
void put_differences(std::string& out, int64_t piece, const Numbers& numbers, const Numbers& base) {
  uint64_t mask = piece != 0 ? 1 : 0;
  for (size_t i = 0; i < numbers.size(); ++i) mask |= uint64_t{numbers[i] != base[i]} << (i + 1);
  put_unsigned(out, mask);
  if (piece != 0) put_signed(out, piece);
  for (mask >>= 1; mask != 0; mask &= mask - 1) {
    const int i = std::countr_zero(mask);
    put_signed(out, wrapping_sub(numbers[i], base[i]));
  }
}

void add_differences(ByteReader& in, size_t opcode, int64_t& piece, Numbers& numbers) {
  uint64_t mask = in.get_unsigned();
  if (mask >> 1 >> opcodes()[opcode].fields.size() != 0) in.refuse("a field is unknown");
  if (mask & 1) piece = wrapping_add(piece, in.get_signed());
  for (mask >>= 1; mask != 0; mask &= mask - 1) {
    int64_t& number = numbers[std::countr_zero(mask)];
    number = wrapping_add(number, in.get_signed());
  }
}

void put_instruction(std::string& out, const Instruction& instruction, History& history) {
  const size_t opcode = instruction.operation.index();
  put_unsigned(out, opcode + kOpcodeSlots * instruction.waits.size());
  put_waits(out, instruction.waits, history);
  const Numbers numbers = numbers_of(instruction.operation);
  put_differences(out, wrapping_sub(instruction.piece, history.piece), numbers,
                  history.last[opcode]);
  history.last[opcode] = numbers;
  history.piece = instruction.piece;
}

Instruction get_instruction(ByteReader& in, History& history) {
  const uint64_t head = in.get_unsigned(), opcode = head % kOpcodeSlots;
  if (opcode >= kOpcodeCount) in.refuse("an opcode is unknown");
  std::vector<Wait> waits = get_waits(in, head / kOpcodeSlots, history);
  add_differences(in, opcode, history.piece, history.last[opcode]);
  return {make_operation(opcode, history.last[opcode]), std::move(waits), history.piece};
}

void put_step(std::string& out, const Instruction& step) {
  for (const Wait& wait : step.waits) put_signed(out, wait.count);
  put_differences(out, step.piece, numbers_of(step.operation), {});
}

Instruction get_step(ByteReader& in, const Instruction& form) {
  Instruction step{.waits = form.waits};
  for (Wait& wait : step.waits) wait.count = in.get_signed();
  Numbers numbers{};
  add_differences(in, form.operation.index(), step.piece, numbers);
  step.operation = make_operation(form.operation.index(), numbers);
  return step;
}

}  // namespace

std::string encode_queue(const Queue& queue) {
  std::string out;
  History history;
  for (auto loop = queue.begin(); loop != queue.end();) {
    // Neighbouring stretches of straight code are joined, so that equal code has equal bytes.
    const auto repeats = [](const Loop& other) { return other.count != 1 && !other.body.empty(); };
    const auto end = repeats(*loop) ? loop + 1 : std::find_if(loop, queue.end(), repeats);
    size_t length = 0;
    for (auto part = loop; part != end; ++part) length += part->body.size();
    if (length > 0) {
      put_unsigned(out, repeats(*loop) ? loop->count : 1);
      put_unsigned(out, length);
    }
    for (; loop != end; ++loop) {
      for (size_t i = 0; i < loop->body.size(); ++i) {
        put_instruction(out, loop->body[i], history);
        if (repeats(*loop)) put_step(out, loop->steps.at(i));
      }
    }
  }
  return out;
}

Queue decode_queue(ByteReader& in, int64_t& budget) {
  Queue queue;
  History history;
  while (in.left() > 0) {
    Loop& loop = queue.emplace_back(static_cast<int64_t>(in.get_unsigned()));
    const auto length = static_cast<int64_t>(in.get_count(2));
    if (loop.count < 1 || length < 1) in.refuse("a loop is empty");
    if (loop.count > budget / length) in.refuse("it has too many instructions");
    budget -= loop.count * length;
    loop.body.reserve(length);
    if (loop.count > 1) loop.steps.reserve(length);
    for (int64_t i = 0; i < length; ++i) {
      loop.body.push_back(get_instruction(in, history));
      if (loop.count > 1) loop.steps.push_back(get_step(in, loop.body.back()));
    }
  }
  return queue;
}

}  // namespace cimc::inline machine
