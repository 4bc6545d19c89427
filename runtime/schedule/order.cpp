#include "runtime/schedule/order.h"

#include <algorithm>
#include <functional>

namespace cimc::inline runtime {

ExecutionOrder::ExecutionOrder(const std::vector<Queue>& queues, int64_t engines, Turns turns)
    : turns_(turns), cursors_(cursors_of(queues, engines)), finished_(engines) {
  for (EngineId engine = 0; engine < engines; ++engine) {
    if (can_go(engine)) line_up(engine);
  }
}

bool ExecutionOrder::next() {
  if (engine_ != kNone) {
    cursors_[engine_].next();
    woken_.clear();
    finished_.signal(engine_, woken_);
    for (const EngineId engine : woken_) {
      if (can_go(engine)) line_up(engine);
    }
    if (can_go(engine_)) {
      if (keeps_its_turn()) return true;
      line_up(engine_);
    }
  }
  return (engine_ = take_ready()) != kNone;
}

std::optional<Wait> ExecutionOrder::blocker(EngineId engine) const {
  if (cursors_[engine].done()) return std::nullopt;
  for (const Wait& wait : cursors_[engine]->waits) {
    if (finished_.count(wait.engine) < wait.count) return wait;
  }
  return std::nullopt;
}

bool ExecutionOrder::can_go(EngineId engine) {
  return !cursors_[engine].done() && finished_.pass(engine, cursors_[engine]->waits);
}

bool ExecutionOrder::keeps_its_turn() const {
  if (turns_ != Turns::kByPiece) return turns_ == Turns::kUntilBlocked;
  return by_piece_.empty() || std::pair(cursor()->piece, engine_) < by_piece_.front();
}

void ExecutionOrder::line_up(EngineId engine) {
  if (turns_ != Turns::kByPiece) return in_turn_.push_back(engine);
  by_piece_.emplace_back(cursors_[engine]->piece, engine);
  std::ranges::push_heap(by_piece_, std::greater<>());
}

EngineId ExecutionOrder::take_ready() {
  EngineId engine = kNone;
  if (!in_turn_.empty()) {
    engine = in_turn_.front();
    in_turn_.pop_front();
  } else if (!by_piece_.empty()) {
    std::ranges::pop_heap(by_piece_, std::greater<>());
    engine = by_piece_.back().second;
    by_piece_.pop_back();
  }
  return engine;
}

}  // namespace cimc::inline runtime
