#pragma once

// Walks code with loops, in memory that does not follow the number of instructions that it runs.
// The code must be well formed, as the verifier's check_code makes sure.

#include <array>
#include <cstdint>
#include <vector>

#include "machine/isa/isa.h"

namespace cimc::inline machine {

/// Gives the instructions of a queue as they run, one after another.
class Cursor {
 public:
  /// The queue must outlive the cursor.
  explicit Cursor(const Queue& queue);

  bool done() const { return written_ == nullptr; }

  /// The numbers of this round, and no steps. It is valid until the cursor moves.
  const Instruction& operator*() const { return written_->steps.empty() ? *written_ : stepped_; }
  const Instruction* operator->() const { return &**this; }

  /// How many instructions have run before this one.
  int64_t index() const { return index_; }
  /// How many are written before it in the queue.
  int64_t position() const { return position_; }

  void next();

 private:
  struct Level {
    const Queue* body = nullptr;
    const Statement* next = nullptr;
    int64_t round = 0, count = 1;
    int64_t first_position = 0;
  };

  void find_instruction();
  void apply_steps();

  const Instruction* written_ = nullptr;
  int64_t index_ = 0, position_ = 0;
  int32_t depth_ = 0;
  Instruction stepped_;
  std::array<Level, kMaxLoopDepth + 1> levels_;  // The queue itself, then each open loop.
};

/// A cursor for each of `engines`. Those past the end of `queues` have no work.
std::vector<Cursor> cursors_of(const std::vector<Queue>& queues, int64_t engines);

/// Calls `visit(instruction, runs)` for each instruction as it is written, with how often it runs.
template <class Visit>
void for_each_written(const Queue& queue, Visit&& visit, int64_t runs = 1) {
  for (const Statement& statement : queue) {
    if (const auto* loop = std::get_if<Loop>(&statement)) {
      for_each_written(loop->body, visit, runs * loop->count);
    } else {
      visit(std::get<Instruction>(statement), runs);
    }
  }
}

/// How many instructions a queue runs.
int64_t run_length(const Queue& queue);

/// The one that runs after `index` others. This takes as long as walking there.
Instruction instruction_at(const Queue& queue, int64_t index);

}  // namespace cimc::inline machine
