#include "runtime/verify/clocks.h"

#include <algorithm>

#include "runtime/verify/violation.h"
#include "support/range.h"

namespace cimc::inline runtime {
namespace {

constexpr size_t kLanes = 4, kMaxClockBytes = size_t{1} << 30;

void raise_to(int32_t* __restrict clock, const int32_t* __restrict other, size_t width) {
  for (size_t i = 0; i < width / kLanes * kLanes; ++i) clock[i] = std::max(clock[i], other[i]);
}

void lower_to(int32_t* __restrict clock, const int32_t* __restrict other, size_t width) {
  for (size_t i = 0; i < width / kLanes * kLanes; ++i) clock[i] = std::min(clock[i], other[i]);
}

}  // namespace

Clocks::Clocks(const std::vector<Queue>& queues, int64_t engines)
    : width_(round_up(engines, kLanes)), histories_(engines) {
  for (int32_t engine = 0; engine < std::ssize(queues); ++engine) {
    if (queues[engine].empty()) continue;
    histories_[engine].since = {0};
    histories_[engine].clocks.resize(width_);
    for_each_written(queues[engine], [&](const Instruction& instruction, int64_t) {
      for (const Wait& wait : instruction.waits) {
        std::vector<int32_t>& waiters = histories_[wait.engine].waiters;
        if (waiters.empty() || waiters.back() != engine) waiters.push_back(engine);
      }
    });
  }
}

int32_t* Clocks::present(EngineId engine) {
  std::vector<int32_t>& clocks = histories_[engine].clocks;
  return clocks.data() + clocks.size() - width_;
}

/// Null if it is forgotten. Then another wait of the same instruction implies this one.
const int32_t* Clocks::clock_after(const Wait& wait) const {
  const History& history = histories_[wait.engine];
  const std::vector<int32_t>& since = history.since;
  // Most waits are for one of the last few instructions.
  size_t end = since.size(), begin = end;
  for (size_t stride = 1; begin > 0 && since[begin - 1] > wait.count; stride *= 2) {
    end = begin - 1;
    begin = end - std::min(end, stride - 1);
  }
  end = std::upper_bound(since.data() + begin, since.data() + end, wait.count) - since.data();
  return end == 0 ? nullptr : &history.clocks[(end - 1) * width_];
}

Clock Clocks::start(Place place, const std::vector<Wait>& waits) {
  History& history = histories_[place.engine];
  int32_t* clock = present(place.engine);
  for (const Wait& wait : waits) {
    if (wait.count <= clock[wait.engine] || wait.engine == place.engine) continue;
    if (history.since.back() <= place.index) {
      history.since.push_back(place.index + 1);
      history.clocks.resize(history.clocks.size() + width_);
      clock = present(place.engine);
      std::copy_n(clock - width_, width_, clock);
    }
    if (const int32_t* other = clock_after(wait)) raise_to(clock, other, width_);
    clock[wait.engine] = static_cast<int32_t>(wait.count);
  }
  return {clock, width_};
}

/// An engine that is held back will know all that the engine which holds it back will know. So one
/// that idles for long does not make us keep the past.
const int32_t* Clocks::foresee(EngineId engine, const ExecutionOrder& order) {
  int32_t* const clock = &foreseen_[engine * width_];
  if (is_foreseen_[engine]) return clock;
  is_foreseen_[engine] = true;
  std::copy_n(present(engine), width_, clock);
  const std::optional<Wait> blocker = order.blocker(engine);
  if (blocker && blocker->engine != engine && !order.cursor(blocker->engine).done()) {
    raise_to(clock, foresee(blocker->engine, order), width_);
    clock[blocker->engine] = static_cast<int32_t>(blocker->count);
  }
  clock[engine] = static_cast<int32_t>(order.cursor(engine).index());
  return clock;
}

Clock Clocks::forget_the_past(const ExecutionOrder& order) {
  foreseen_.resize(histories_.size() * width_);
  is_foreseen_.assign(histories_.size(), false);
  horizon_.assign(width_, INT32_MAX);
  for (EngineId engine = 0; engine < order.engines(); ++engine) {
    if (!order.cursor(engine).done()) lower_to(horizon_.data(), foresee(engine, order), width_);
  }
  size_t kept = 0;
  for (EngineId engine = 0; engine < order.engines(); ++engine) {
    auto& [since, clocks, waiters] = histories_[engine];
    int32_t known = INT32_MAX;
    for (const int32_t waiter : waiters) {
      if (is_foreseen_[waiter]) known = std::min(known, foreseen_[waiter * width_ + engine]);
    }
    const int64_t stale = std::ranges::upper_bound(since, known) - since.begin() - 1;
    if (stale > 0 && 2 * stale >= std::ssize(since)) {
      since.erase(since.begin(), since.begin() + stale);
      clocks.erase(clocks.begin(), clocks.begin() + stale * static_cast<int64_t>(width_));
    }
    kept += clocks.size() * sizeof(int32_t);
  }
  require(kept <= kMaxClockBytes, "too many instructions are awaited at once to be verified");
  return horizon_;
}

}  // namespace cimc::inline runtime
