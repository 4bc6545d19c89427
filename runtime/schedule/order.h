#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "machine/isa/cursor.h"
#include "runtime/schedule/semaphores.h"

namespace cimc::inline runtime {

/// Which of the engines that can go on does so.
enum class Turns : uint8_t {
  kOneEach,       // One instruction each, in turn, which is about the order in time.
  kUntilBlocked,  // So that no engine is left behind that need not be.
  kByPiece,       // The lowest piece, so that data is used while the host's caches still hold it.
};

/// Walks all instructions of a segment once, in an order that honours their waits.
class ExecutionOrder {
 public:
  /// The queues must be well formed, and outlive this.
  ExecutionOrder(const std::vector<Queue>& queues, int64_t engines, Turns turns);

  /// Finishes the instruction in hand, and takes the next. False at the end, or at a deadlock.
  bool next();

  EngineId engine() const { return engine_; }
  const Cursor& cursor() const { return cursors_[engine_]; }

  int64_t engines() const { return std::ssize(cursors_); }
  /// At an engine's first instruction that is not finished.
  const Cursor& cursor(EngineId engine) const { return cursors_[engine]; }
  /// A wait that holds that instruction back.
  std::optional<Wait> blocker(EngineId engine) const;

 private:
  static constexpr EngineId kNone = -1;

  bool can_go(EngineId engine);
  bool keeps_its_turn() const;
  void line_up(EngineId engine);
  EngineId take_ready();

  Turns turns_;
  std::vector<Cursor> cursors_;
  Semaphores finished_;
  EngineId engine_ = kNone;
  std::deque<EngineId> in_turn_;
  std::vector<std::pair<int64_t, EngineId>> by_piece_;  // A heap.
  std::vector<EngineId> woken_;
};

}  // namespace cimc::inline runtime
