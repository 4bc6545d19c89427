#include "runtime/verify/clocks.h"

#include <algorithm>
#include <utility>

#include "runtime/verify/violation.h"
#include "support/range.h"

namespace cimc::inline runtime {
namespace {

constexpr size_t kLanes = 4, kMaxClockBytes = size_t{1} << 30;

void raise_to(int32_t* __restrict clock, const int32_t* __restrict other, size_t width) {
  for (size_t i = 0; i < width / kLanes * kLanes; ++i) clock[i] = std::max(clock[i], other[i]);
}

}  // namespace

Clocks::Clocks(const SegmentCode& code)
    : code_(code),
      width_(round_up(std::ssize(code.queues), kLanes)),
      current_(code.queues.size(), std::make_shared<int32_t[]>(width_)) {
  for (const auto& queue : code.queues) signals_.emplace_back(queue.size());
  for (const auto& queue : code.queues) {
    for (const Instruction& instruction : queue) {
      for (const Wait& wait : instruction.waits) {
        if (wait.count > 0) ++signals_[wait.engine][wait.count - 1].waiters;
      }
    }
  }
}

void Clocks::join(Shared& clock, const Wait& wait) {
  Signal& signal = signals_[wait.engine][wait.count - 1];
  if (clock[wait.engine] < wait.count) {
    if (clock.use_count() > 1) {
      require(++copies_ * width_ * sizeof(int32_t) <= kMaxClockBytes,
              "too many instructions are awaited at once to be verified");
      const Shared old = std::exchange(clock, std::make_shared_for_overwrite<int32_t[]>(width_));
      std::copy_n(old.get(), width_, clock.get());
    }
    raise_to(clock.get(), signal.clock.get(), width_);
    clock[wait.engine] = static_cast<int32_t>(wait.count);
  }
  if (--signal.waiters > 0) return;
  if (signal.clock.use_count() == 1 && copies_ > 0) --copies_;
  signal.clock.reset();
}

Clock Clocks::start(SegmentCode::Place place) {
  Shared& clock = current_[place.engine];
  for (const Wait& wait : code_.queues[place.engine][place.index].waits) {
    if (wait.count > 0) join(clock, wait);
  }
  if (Signal& signal = signals_[place.engine][place.index]; signal.waiters > 0) {
    signal.clock = clock;
  }
  return {clock.get(), width_};
}

}  // namespace cimc::inline runtime
