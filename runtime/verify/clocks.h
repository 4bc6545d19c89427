#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/schedule/order.h"
#include "runtime/verify/check_code.h"

namespace cimc::inline runtime {

/// For each other engine, how many of its instructions have finished under any timing.
using Clock = std::span<const int32_t>;

/// Works out what the waits guarantee, for instructions that come in an order that honours them.
class Clocks {
 public:
  Clocks(const std::vector<Queue>& queues, int64_t engines);

  /// The clock at an instruction's start. It is valid until the next call.
  Clock start(Place place, const std::vector<Wait>& waits);

  /// Drops the clocks that no wait can still need. Gives a clock that is no later than that of any
  /// instruction which `order` has not finished.
  Clock forget_the_past(const ExecutionOrder& order);

 private:
  /// An engine's clocks. Each holds from one of its instructions on, and the last is the present.
  struct History {
    std::vector<int32_t> since;  // The count of that instruction.
    std::vector<int32_t> clocks;
    std::vector<int32_t> waiters;  // The engines that ever wait for this one.
  };

  int32_t* present(EngineId engine);
  const int32_t* clock_after(const Wait& wait) const;
  const int32_t* foresee(EngineId engine, const ExecutionOrder& order);

  size_t width_;  // The number of engines, rounded up for SIMD.
  std::vector<History> histories_;
  std::vector<int32_t> foreseen_;  // For each engine, the least that its next clock can be.
  std::vector<bool> is_foreseen_;
  std::vector<int32_t> horizon_;
};

}  // namespace cimc::inline runtime
