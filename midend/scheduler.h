#pragma once

#include <cstdint>
#include <vector>

#include "machine/target/target.h"
#include "midend/cost_model.h"
#include "midend/dataflow.h"
#include "midend/options.h"
#include "midend/schedule.h"

namespace cimc::inline midend {

/// Cuts a graph into groups.
class Scheduler {
 public:
  Scheduler(const Dataflow& flow, CostModel& costs, const Target& target,
            const PlanOptions& options);

  /// Schedules of one kind that use at most `capacity` bytes of SRAM, the best estimate first. Only
  /// `auto` gives more than one. Throws if a layer cannot fit.
  std::vector<Schedule> propose(ScheduleKind kind, int64_t capacity) const;

  /// The same, but empty if a layer cannot fit the SRAM.
  std::vector<Schedule> try_propose(ScheduleKind kind, int64_t capacity) const;

  /// As `auto` does, but with a share of the energy worth the same share of the time.
  std::vector<Schedule> propose_frugal(int64_t capacity) const;

  const Estimator& estimator() const { return estimator_; }

 private:
  std::vector<Schedule> search(ScheduleKind kind, int64_t capacity,
                               const Estimator& estimator) const;
  const Dataflow& flow_;
  CostModel& costs_;
  const PlanOptions& options_;
  Estimator estimator_;
  double cycles_per_picojoule_ = 0;  // Of the graph, were all its features on chip.
};

}  // namespace cimc::inline midend
