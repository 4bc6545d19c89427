#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/verify/verifier.h"

namespace cimc::inline runtime {

/// For each other engine, how many of its instructions have finished under any timing.
using Clock = std::span<const int32_t>;

/// Works out what the waits guarantee, for instructions that come in the code's order.
class Clocks {
 public:
  explicit Clocks(const SegmentCode& code);

  /// The clock at an instruction's start. It is valid until the next call.
  Clock start(SegmentCode::Place place);

 private:
  using Shared = std::shared_ptr<int32_t[]>;

  /// The clock of an instruction that has run is kept until its last waiter has taken it.
  struct Signal {
    Shared clock;
    int32_t waiters = 0;
  };

  void join(Shared& clock, const Wait& wait);

  const SegmentCode& code_;
  size_t width_;                              // The number of engines, rounded up for SIMD.
  std::vector<Shared> current_;               // By engine. Copied when it changes, if it is shared.
  std::vector<std::vector<Signal>> signals_;  // By engine and instruction.
  size_t copies_ = 0;                         // That are alive.
};

}  // namespace cimc::inline runtime
