#pragma once

#include <memory>
#include <vector>

#include "backend/emitter.h"
#include "backend/layer_planner.h"
#include "midend/scheduler.h"

namespace cimc {

/// Makes whole plans for one graph: a schedule, its mappings and blocks, and its memory plan.
class GraphPlanner {
 public:
  GraphPlanner(const Graph& graph, int64_t first_layer, const Target& target,
               const PlanOptions& options, const Placement& placement);

  /// The plans of one kind that may be the best; at least one.
  std::vector<GraphPlan> shortlist(ScheduleKind kind);

  /// Plans that overlap the layers of a target that is programmed once, if any fits.
  std::vector<GraphPlan> pipelines();

  double score(const GraphPlan& plan) const {
    return scheduler_.estimator().score(plan.schedule.estimate);
  }

 private:
  std::optional<GraphPlan> complete(Schedule schedule);

  const Target& target_;
  int64_t first_layer_;
  Dataflow flow_;
  LayerPlanner layers_;
  Scheduler scheduler_;
};

}  // namespace cimc
