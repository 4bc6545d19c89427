#include <algorithm>
#include <iterator>
#include <span>

#include "machine/isa/isa.h"
#include "machine/isa/opcodes.h"
#include "support/error.h"

namespace cimc::inline machine {
namespace {

constexpr size_t kLongestBody = 128;

bool same_form(const Instruction& a, const Instruction& b) {
  return a.operation.index() == b.operation.index() &&
         std::ranges::equal(a.waits, b.waits, {}, &Wait::engine, &Wait::engine);
}

/// Applies `op` to each pair of numbers of two instructions of one form.
Instruction combined(const Instruction& a, const Instruction& b, auto op) {
  Numbers numbers = numbers_of(a.operation);
  std::ranges::transform(numbers, numbers_of(b.operation), numbers.begin(), op);
  Instruction result{make_operation(a.operation.index(), numbers), a.waits, op(a.piece, b.piece)};
  for (size_t i = 0; i < a.waits.size(); ++i) {
    result.waits[i].count = op(a.waits[i].count, b.waits[i].count);
  }
  return result;
}

Instruction stepped(const Instruction& from, const Instruction& step) {
  return combined(from, step, [](int64_t a, int64_t b) { return wrapping_add(a, b); });
}

Instruction step_between(const Instruction& from, const Instruction& to) {
  return combined(to, from, [](int64_t a, int64_t b) { return wrapping_sub(a, b); });
}

bool in_progression(const Instruction& a, const Instruction& b, const Instruction& c) {
  if (!same_form(a, b) || !same_form(b, c)) return false;
  const auto even = [](int64_t x, int64_t y, int64_t z) {
    return wrapping_sub(y, x) == wrapping_sub(z, y);
  };
  const Numbers x = numbers_of(a.operation), y = numbers_of(b.operation);
  const Numbers z = numbers_of(c.operation);
  bool holds = even(a.piece, b.piece, c.piece);
  for (size_t i = 0; i < x.size(); ++i) holds &= even(x[i], y[i], z[i]);
  for (size_t i = 0; i < a.waits.size(); ++i) {
    holds &= even(a.waits[i].count, b.waits[i].count, c.waits[i].count);
  }
  return holds;
}

/// A hash that is linear in an instruction's numbers: where instructions are in arithmetic
/// progression, so are their hashes.
uint64_t linear_hash(const Instruction& instruction) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  uint64_t form = instruction.operation.index() + 1, hash = instruction.piece;
  for (const int64_t number : numbers_of(instruction.operation)) hash = hash * kOdd + number;
  for (const Wait& wait : instruction.waits) {
    hash = hash * kOdd + wait.count;
    form = (form ^ (form >> 29) ^ wait.engine) * kOdd;
  }
  return hash + form * form * kOdd;
}

struct Repeat {
  size_t length = 1, count = 1;

  /// In halves of an instruction, which is about what a step costs.
  size_t saving() const { return count < 3 ? 0 : length * (2 * count - 3); }
};

/// Finds the best repeat at each of a rising sequence of places, in linear time overall.
class RepeatFinder {
 public:
  explicit RepeatFinder(std::span<const Instruction> code) : code_(code) {
    hashes_.reserve(code.size());
    for (const Instruction& instruction : code) hashes_.push_back(linear_hash(instruction));
  }

  Repeat best_at(size_t start) {
    Repeat best;
    const size_t longest = std::min(kLongestBody, (code_.size() - start) / 3);
    for (size_t length = 1; length <= longest; ++length) {
      if (!seems_even(start, length)) continue;
      size_t& end = even_until_[length];
      end = std::max(end, start);
      while (end + 2 * length < code_.size() && seems_even(end, length)) ++end;
      const Repeat repeat{length, (end - start) / length + 2};
      if (repeat.saving() > best.saving()) best = repeat;
    }
    return holds(start, best) ? best : Repeat{};
  }

 private:
  bool seems_even(size_t i, size_t length) const {
    return hashes_[i] + hashes_[i + 2 * length] == 2 * hashes_[i + length];
  }

  bool holds(size_t start, Repeat repeat) const {
    const size_t length = repeat.length;
    for (size_t i = start; i + 2 * length < start + repeat.count * length; ++i) {
      if (!in_progression(code_[i], code_[i + length], code_[i + 2 * length])) return false;
    }
    return true;
  }

  std::span<const Instruction> code_;
  std::vector<uint64_t> hashes_;
  std::array<size_t, kLongestBody + 1> even_until_{};  // By length: how far the last search got.
};

}  // namespace

Queue roll_loops(std::vector<Instruction> code) {
  Queue queue;
  RepeatFinder finder(code);
  const auto take = [&](size_t begin, size_t end) {
    return std::vector(std::move_iterator(code.data() + begin),
                       std::move_iterator(code.data() + end));
  };
  size_t straight = 0;  // Where the code that is in no loop yet begins.
  for (size_t at = 0; at < code.size();) {
    const Repeat repeat = finder.best_at(at);
    if (repeat.count == 1) {
      ++at;
      continue;
    }
    if (straight < at) queue.push_back({.body = take(straight, at)});
    Loop& loop = queue.emplace_back(repeat.count, take(at, at + repeat.length));
    for (size_t i = 0; i < repeat.length; ++i) {
      loop.steps.push_back(step_between(loop.body[i], code[at + repeat.length + i]));
    }
    straight = at += repeat.length * repeat.count;
  }
  if (straight < code.size()) queue.push_back({.body = take(straight, code.size())});
  return queue;
}

std::vector<Instruction> unroll(const Queue& queue) {
  size_t total = 0;
  for (const Loop& loop : queue) total += loop.count * loop.body.size();
  std::vector<Instruction> code;
  code.reserve(total);
  for (const Loop& loop : queue) {
    ensure(
        loop.count == 1 || (loop.count > 1 && std::ranges::equal(loop.body, loop.steps, same_form)),
        "a loop's steps must have the form of its body");
    code.append_range(loop.body);
    for (int64_t round = 1; round < loop.count && !loop.body.empty(); ++round) {
      for (const Instruction& step : loop.steps) {
        code.push_back(stepped(code[code.size() - loop.body.size()], step));
      }
    }
  }
  return code;
}

}  // namespace cimc::inline machine
