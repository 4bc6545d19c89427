#include "backend/search/graph_planner.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "midend/pipeline.h"

namespace cimc::inline backend {

GraphPlanner::GraphPlanner(const Graph& graph, int64_t first_layer, const Target& target,
                           const PlanOptions& options, const Placement& placement)
    : target_(target),
      first_layer_(first_layer),
      flow_(graph, options.batch),
      layers_(graph, target, options, placement),
      scheduler_(flow_, layers_, target, options) {}

void GraphPlanner::add_if_new(std::vector<GraphPlan>& plans, Schedule schedule) {
  const auto is_same = [&](const GraphPlan& plan) { return plan.schedule.runs_like(schedule); };
  if (std::ranges::any_of(plans, is_same)) return;
  Lowering lowering = layers_.lower(schedule);
  auto memory = plan_memory(flow_, schedule, lowering.blockings, target_.sram.bytes());
  if (!memory) return;
  plans.push_back({&flow_, &layers_, first_layer_, std::move(schedule), std::move(lowering),
                   std::move(*memory)});
}

void GraphPlanner::add_best(std::vector<GraphPlan>& plans, std::vector<Schedule> schedules,
                            size_t count) {
  constexpr double kWithinError = 1.03;  // Of the cost model, between plans that are much alike.
  const Estimator& estimator = scheduler_.estimator();
  const size_t most = plans.size() + count;
  const double best = schedules.empty() ? 0 : estimator.score(schedules[0].estimate);
  for (Schedule& schedule : schedules) {
    if (estimator.score(schedule.estimate) > kWithinError * best || plans.size() == most) break;
    add_if_new(plans, std::move(schedule));
  }
}

std::vector<GraphPlan> GraphPlanner::shortlist(ScheduleKind kind) {
  // The schedule counts bytes. Where the holes between them defeat it, it is given fewer.
  int64_t capacity = target_.sram.bytes();
  const auto shrink = [&] { return std::exchange(capacity, capacity - ceil_div(capacity, 12)); };
  std::vector<GraphPlan> plans;
  while (plans.empty()) add_best(plans, scheduler_.propose(kind, shrink()), 2);

  const auto is_tight = [](const GraphPlan& plan) { return plan.memory.is_tight; };
  const int retries = kind == ScheduleKind::kAuto ? 2 : 0;
  for (int retry = 0; retry < retries && std::ranges::all_of(plans, is_tight); ++retry) {
    add_best(plans, scheduler_.try_propose(kind, shrink()), 1);
  }
  return plans;
}

std::vector<GraphPlan> GraphPlanner::frugal(const Schedule& fastest) {
  constexpr double kMayBeAsFast = 1.06;  // The objective's 2%, and the error of two estimates.
  std::vector<GraphPlan> plans;
  const auto is_spilled = [&](int64_t layer) {
    const ValueId value = flow_.output(layer);
    return fastest.homes[value] == Home::kDram && !flow_.is_output(value);
  };
  if (std::ranges::none_of(std::views::iota(int64_t{0}, flow_.layer_count()), is_spilled))
    return plans;
  for (Schedule& schedule : scheduler_.propose_frugal(target_.sram.bytes())) {
    if (plans.empty() && schedule.estimate.energy < fastest.estimate.energy &&
        schedule.estimate.cycles < kMayBeAsFast * fastest.estimate.cycles) {
      add_if_new(plans, std::move(schedule));
    }
  }
  return plans;
}

std::vector<GraphPlan> GraphPlanner::smaller(double estimated_cycles) {
  constexpr double kBrief = 30000, kClose = 1.15;
  constexpr int64_t kFewLayers = 16, kKib = 1024;
  std::vector<GraphPlan> plans;
  const bool is_brief = estimated_cycles <= kBrief;
  if (!is_brief && flow_.layer_count() > kFewLayers) return plans;
  const int64_t smallest = (is_brief ? 32 : 256) * kKib;
  const int64_t largest = std::min((is_brief ? 512 : 4096) * kKib, target_.sram.bytes() - 1);
  for (int64_t capacity = smallest; capacity <= largest; capacity *= 2) {
    for (const ScheduleKind kind : {ScheduleKind::kAuto, ScheduleKind::kThreshold}) {
      std::vector<Schedule> schedules = scheduler_.try_propose(kind, capacity);
      if (schedules.empty() || schedules[0].estimate.cycles > kClose * estimated_cycles) continue;
      add_best(plans, std::move(schedules), is_brief ? 2 : 1);
    }
  }
  return plans;
}

std::vector<GraphPlan> GraphPlanner::pipelines() {
  std::vector<GraphPlan> plans;
  if (target_.array.rewritable || target_.cores.count == 1) return plans;
  for (const int64_t stripes : {7, 14, 28}) {
    auto schedule =
        schedule_pipeline(flow_, layers_, scheduler_.estimator(), stripes, target_.sram.bytes());
    if (schedule) add_if_new(plans, std::move(*schedule));
  }
  return plans;
}

}  // namespace cimc::inline backend
