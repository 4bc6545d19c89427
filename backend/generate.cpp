#include "backend/generate.h"

#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "backend/emit/tables.h"
#include "backend/search/contest.h"
#include "backend/search/graph_planner.h"
#include "support/error.h"

namespace cimc::inline backend {
namespace {

class CandidateFinder {
 public:
  CandidateFinder(const Network& network, const Target& target, const PlanOptions& options,
                  Placement placement)
      : placement_(std::move(placement)) {
    int64_t first_layer = 0;
    for (const auto& step : network.steps) {
      if (const auto* graph = std::get_if<Graph>(&step)) {
        planners_.emplace_back(*graph, first_layer, target, options, placement_);
        first_layer += std::ssize(graph->layers);
      }
    }
    if (planners_.empty()) candidates_.emplace_back();
    add([&](size_t i) { return planners_[i].shortlist(options.schedule); }, false);
    if (options.schedule != ScheduleKind::kAuto) return;
    add([&](size_t i) { return planners_[i].pipelines(); }, false);
    if (options.objective == Objective::kLatency) {
      add([&](size_t i) { return planners_[i].frugal(candidates_[0].plans[i]->schedule); }, false);
    }
    const double estimate = cycles(candidates_[0]);
    add([&](size_t i) { return planners_[i].smaller(estimate); }, false);
    for (const ScheduleKind kind : {ScheduleKind::kThreshold, ScheduleKind::kLayerwise}) {
      add([&](size_t i) { return planners_[i].shortlist(kind); }, true);
    }
  }

  std::vector<Candidate> take() { return std::move(candidates_); }

 private:
  /// `make(i)` gives plans for graph i. The nth candidate takes each graph's nth plan, or the best
  /// that it has so far.
  template <class Make>
  void add(Make make, bool is_baseline) {
    constexpr double kFarBehind = 1.2, kStalls = 2000;  // More than the cost model errs by.
    std::vector<const std::vector<GraphPlan>*> lists;
    size_t most = 0;
    for (size_t i = 0; i < planners_.size(); ++i) {
      lists.push_back(&plans_.emplace_back(make(i)));
      most = std::max(most, lists.back()->size());
    }
    for (size_t rank = 0; rank < most; ++rank) {
      Candidate candidate{.is_baseline = is_baseline};
      for (size_t i = 0; i < lists.size(); ++i) {
        const std::vector<GraphPlan>& list = *lists[i];
        candidate.plans.push_back(list.empty() ? candidates_[0].plans[i]
                                               : &list[rank < list.size() ? rank : 0]);
      }
      if (is_baseline && cycles(candidate) > kFarBehind * cycles(candidates_[0]) + kStalls)
        continue;
      const auto twin = std::ranges::find_if(candidates_, [&](const Candidate& known) {
        return std::ranges::equal(known.plans, candidate.plans, &Schedule::runs_like,
                                  &GraphPlan::schedule, &GraphPlan::schedule);
      });
      if (twin == candidates_.end()) {
        candidates_.push_back(std::move(candidate));
      } else {
        twin->is_baseline |= is_baseline;
      }
    }
  }

  static double cycles(const Candidate& candidate) {
    double total = 0;
    for (const GraphPlan* plan : candidate.plans) total += plan->schedule.estimate.cycles;
    return total;
  }

  Placement placement_;
  std::deque<GraphPlanner> planners_;
  std::deque<std::vector<GraphPlan>> plans_;
  std::vector<Candidate> candidates_;
};

/// The program without its code.
Program skeleton(const Network& network, const Target& target, const PlanOptions& options) {
  Program program{.target = target,
                  .batch = options.batch,
                  .timing_only = network.timing_only,
                  .inputs = network.inputs,
                  .outputs = network.outputs};
  for (const auto& step : network.steps) {
    const auto* graph = std::get_if<Graph>(&step);
    if (graph == nullptr) continue;
    for (const Layer& layer : graph->layers)
      program.layers.push_back(layer_parameters(*graph, layer, target));
  }
  return program;
}

/// Adds what only the chosen candidate needs: loops, weights, host steps and debug information.
Program finish(Candidate& chosen, const Network& network) {
  Program program = std::move(chosen.program);
  auto segments = std::exchange(program.steps, {});
  auto segment = segments.begin();
  for (const auto& step : network.steps) {
    if (const auto* host = std::get_if<HostStep>(&step)) {
      program.steps.emplace_back(*host);
      continue;
    }
    program.steps.push_back(std::move(*segment++));
  }
  if (!network.timing_only) chosen.weights.pack(program);

  program.debug.model = network.name;
  program.debug.graph = to_string(network);
  program.debug.host_macs = network.host_macs;
  int64_t first_piece = 0;
  for (const auto& [plan, emitted] : std::views::zip(chosen.plans, chosen.emitted)) {
    describe_graph(*plan, emitted.parked, first_piece, program);
    first_piece += std::ssize(plan->schedule.pieces);
  }
  return program;
}

}  // namespace

Program generate(const Network& network, const Target& target, const PlanOptions& options,
                 const Measure& measure) {
  const Program empty = skeleton(network, target, options);
  std::deque<CandidateFinder> finders;  // They own the candidates' plans.
  const auto find = [&](double lane_area) {
    return finders
        .emplace_back(
            network, target, options,
            target.array.rewritable ? Placement{} : place(network, target, options, lane_area))
        .take();
  };
  std::vector<Candidate> finalists = hold_contest(find(kLaneAreas[0]), empty, options, measure);
  finalists[0].is_baseline = true;
  if (!target.array.rewritable && target.cores.count > 1 && is_contest(finalists[0], options)) {
    for (const double lane_area : kLaneAreas | std::views::drop(1)) {
      try {
        std::vector<Candidate> candidates = find(lane_area);
        if (!is_contest(candidates[0], options)) continue;
        std::ranges::move(hold_contest(std::move(candidates), empty, options, measure),
                          std::back_inserter(finalists));
      } catch (const Error&) {
        continue;  // On a nearly full chip, only some placements fit.
      }
    }
  }
  return finish(choose(finalists, target, options.objective), network);
}

}  // namespace cimc::inline backend
