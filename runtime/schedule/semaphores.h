#pragma once

#include <cstdint>
#include <vector>

#include "machine/isa/isa.h"

namespace cimc::inline runtime {

/// Each engine's count of finished instructions, and the engines that sleep until it rises.
class Semaphores {
 public:
  explicit Semaphores(size_t engines) : states_(engines) {}

  int64_t count(EngineId engine) const { return states_[engine].count; }

  /// Whether all `waits` are met. If not, `engine` sleeps on the first that is not.
  bool pass(EngineId engine, const std::vector<Wait>& waits) {
    for (size_t& met = states_[engine].waits_met; met < waits.size(); ++met) {
      State& awaited = states_[waits[met].engine];
      if (awaited.count >= waits[met].count) continue;
      awaited.sleepers.push_back({engine, waits[met].count});
      awaited.next_wake = std::min(awaited.next_wake, waits[met].count);
      return false;
    }
    states_[engine].waits_met = 0;
    return true;
  }

  /// Counts one instruction of `engine`, and adds the engines that this wakes to `woken`.
  void signal(EngineId engine, std::vector<EngineId>& woken) {
    State& state = states_[engine];
    if (++state.count < state.next_wake) return;
    state.next_wake = INT64_MAX;
    size_t kept = 0;
    for (const Wait sleeper : state.sleepers) {
      if (sleeper.count <= state.count) {
        woken.push_back(sleeper.engine);
      } else {
        state.sleepers[kept++] = sleeper;
        state.next_wake = std::min(state.next_wake, sleeper.count);
      }
    }
    state.sleepers.resize(kept);
  }

 private:
  struct State {
    int64_t count = 0, next_wake = INT64_MAX;
    std::vector<Wait> sleepers;  // Each with the count that it needs.
    size_t waits_met = 0;        // Of this engine's next instruction.
  };
  std::vector<State> states_;
};

}  // namespace cimc::inline runtime
