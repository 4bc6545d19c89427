#pragma once

#include <memory>
#include <vector>

#include "backend/emit/emitter.h"
#include "backend/tiling/layer_planner.h"
#include "midend/scheduler.h"

namespace cimc::inline backend {

/// Makes whole plans for one graph: a schedule, its mappings and blocks, and its memory plan.
class GraphPlanner {
 public:
  GraphPlanner(const Graph& graph, int64_t first_layer, const Target& target,
               const PlanOptions& options, const Placement& placement);

  /// The plans of one kind that may be the best; at least one.
  std::vector<GraphPlan> shortlist(ScheduleKind kind);

  /// If `fastest` sends features through DRAM, a plan that takes less energy and may be as fast.
  std::vector<GraphPlan> frugal(const Schedule& fastest);

  /// For a brief or shallow program, the best plans for smaller SRAMs. Where a few stalls decide,
  /// the cost model cannot see that a finer split overlaps better.
  std::vector<GraphPlan> smaller(double estimated_cycles);

  /// Plans that overlap the layers of a target that is programmed once, if any fits.
  std::vector<GraphPlan> pipelines();

 private:
  /// Completes the schedule to a plan, unless `plans` has it or its memory cannot be planned.
  void add_if_new(std::vector<GraphPlan>& plans, Schedule schedule);

  /// Adds up to `count` of the schedules that may be as good as their first.
  void add_best(std::vector<GraphPlan>& plans, std::vector<Schedule> schedules, size_t count);

  const Target& target_;
  int64_t first_layer_;
  Dataflow flow_;
  LayerPlanner layers_;
  Scheduler scheduler_;
};

}  // namespace cimc::inline backend
