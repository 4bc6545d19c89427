#include "backend/graph_planner.h"

#include "midend/pipeline.h"

namespace cimc {

GraphPlanner::GraphPlanner(const Graph& graph, int64_t first_layer, const Target& target,
                           const PlanOptions& options, const Placement& placement)
    : target_(target),
      first_layer_(first_layer),
      flow_(graph, options.batch),
      layers_(graph, target, options, placement),
      scheduler_(flow_, layers_, target, options) {}

std::optional<GraphPlan> GraphPlanner::complete(Schedule schedule) {
  Lowering lowering = layers_.lower(schedule);
  auto memory = plan_memory(flow_, schedule, lowering.blockings, target_.sram.bytes());
  if (!memory) return std::nullopt;
  return GraphPlan{
      &flow_, &layers_, first_layer_, std::move(schedule), std::move(lowering), std::move(*memory)};
}

std::vector<GraphPlan> GraphPlanner::shortlist(ScheduleKind kind) {
  constexpr double kWithinError = 1.03;  // Of the cost model, between plans that are much alike.
  constexpr size_t kMostPlans = 2;
  const Estimator& estimator = scheduler_.estimator();
  std::vector<GraphPlan> plans;
  // The schedule counts bytes. Where the holes between them defeat it, it is given fewer.
  for (int64_t capacity = target_.sram.bytes(); plans.empty(); capacity -= ceil_div(capacity, 12)) {
    std::vector<Schedule> schedules = scheduler_.propose(kind, capacity);
    const double limit = kWithinError * estimator.score(schedules[0].estimate);
    for (Schedule& schedule : schedules) {
      if (estimator.score(schedule.estimate) > limit || plans.size() == kMostPlans) break;
      const auto is_same = [&](const GraphPlan& plan) {
        return plan.schedule.pieces == schedule.pieces;
      };
      if (std::ranges::any_of(plans, is_same)) continue;
      if (auto plan = complete(std::move(schedule))) plans.push_back(std::move(*plan));
    }
  }
  return plans;
}

std::vector<GraphPlan> GraphPlanner::pipelines() {
  std::vector<GraphPlan> plans;
  if (target_.array.rewritable || target_.cores.count == 1) return plans;
  for (const int64_t stripes : {7, 14, 28}) {
    auto plan =
        schedule_pipeline(flow_, layers_, scheduler_.estimator(), stripes, target_.sram.bytes())
            .and_then([&](Schedule schedule) { return complete(std::move(schedule)); });
    if (plan && (plans.empty() || plan->schedule.pieces != plans.back().schedule.pieces)) {
      plans.push_back(std::move(*plan));
    }
  }
  return plans;
}

}  // namespace cimc
