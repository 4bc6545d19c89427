#include "machine/isa/cursor.h"

#include "machine/isa/opcodes.h"
#include "machine/isa/rings.h"
#include "support/error.h"

namespace cimc::inline machine {

Cursor::Cursor(const Queue& queue) {
  levels_[0] = {&queue, queue.data()};
  find_instruction();
}

void Cursor::next() {
  ++index_;
  ++position_;
  find_instruction();
}

void Cursor::find_instruction() {
  while (true) {
    Level& level = levels_[depth_];
    if (level.next != level.body->data() + level.body->size()) {
      const Statement& statement = *level.next++;
      if ((written_ = std::get_if<Instruction>(&statement))) break;
      const Loop& loop = std::get<Loop>(statement);
      ensure(depth_ < kMaxLoopDepth, "loops nest too deeply");
      levels_[++depth_] = {&loop.body, loop.body.data(), 0, loop.count, position_};
    } else if (++level.round < level.count) {
      level.next = level.body->data();
      position_ = level.first_position;
    } else if (depth_-- == 0) {
      written_ = nullptr;
      return;
    }
  }
  if (!written_->steps.empty()) apply_steps();
}

void Cursor::apply_steps() {
  stepped_.operation = written_->operation;
  stepped_.waits = written_->waits;
  stepped_.piece = written_->piece;
  stepped_.rings = written_->rings;
  const FieldView fields(stepped_.operation);
  for (const Step& step : written_->steps) {
    const int64_t growth = levels_[depth_ - step.loop].round * step.by;
    if (step.number >= kFirstWaitNumber) {
      stepped_.waits[step.number - kFirstWaitNumber].count += growth;
    } else if (step.number == kPieceNumber) {
      stepped_.piece += growth;
    } else {
      fields.set(step.number, fields.get(step.number) + growth);
    }
  }
  for (const auto& [field, addresses] : stepped_.rings) {
    fields.set(field, wrapped(fields.get(field), addresses));
  }
}

std::vector<Cursor> cursors_of(const std::vector<Queue>& queues, int64_t engines) {
  static const Queue kIdle;
  std::vector<Cursor> cursors;
  cursors.reserve(engines);
  for (EngineId engine = 0; engine < engines; ++engine) {
    cursors.emplace_back(engine < std::ssize(queues) ? queues[engine] : kIdle);
  }
  return cursors;
}

int64_t run_length(const Queue& queue) {
  int64_t length = 0;
  for_each_written(queue, [&](const Instruction&, int64_t runs) { length += runs; });
  return length;
}

Instruction instruction_at(const Queue& queue, int64_t index) {
  Cursor cursor(queue);
  while (!cursor.done() && cursor.index() < index) cursor.next();
  ensure(!cursor.done(), "a queue has no such instruction");
  return *cursor;
}

}  // namespace cimc::inline machine
