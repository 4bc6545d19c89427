#include "backend/generate.h"

#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "backend/graph_planner.h"
#include "backend/tables.h"

namespace cimc {
namespace {

/// One way to run the whole network: a plan for each of its graphs.
struct Candidate {
  std::vector<const GraphPlan*> plans;
  bool is_baseline = false;  // `auto` is never slower than it.
  Program program;
  WeightTable weights;
  Measurement measured;
};

class CandidateFinder {
 public:
  CandidateFinder(const Network& network, const Target& target, const PlanOptions& options)
      : placement_(target.array.rewritable ? Placement{} : place(network, target, options)) {
    int64_t first_layer = 0;
    for (const auto& step : network.steps) {
      if (const auto* graph = std::get_if<Graph>(&step)) {
        planners_.emplace_back(*graph, first_layer, target, options, placement_);
        first_layer += std::ssize(graph->layers);
      }
    }
    if (planners_.empty()) candidates_.emplace_back();
    add([&](GraphPlanner& planner) { return planner.shortlist(options.schedule); }, false);
    if (options.schedule != ScheduleKind::kAuto) return;
    add([](GraphPlanner& planner) { return planner.pipelines(); }, false);
    for (const ScheduleKind kind : {ScheduleKind::kThreshold, ScheduleKind::kLayerwise}) {
      add([&](GraphPlanner& planner) { return planner.shortlist(kind); }, true);
    }
  }

  std::vector<Candidate>& candidates() { return candidates_; }

 private:
  /// The nth candidate takes each graph's nth plan, or the best that it has so far.
  template <class Make>
  void add(Make make, bool is_baseline) {
    constexpr double kFarBehind = 1.2;  // More than the cost model errs by.
    std::vector<const std::vector<GraphPlan>*> lists;
    size_t most = 0;
    for (GraphPlanner& planner : planners_) {
      lists.push_back(&plans_.emplace_back(make(planner)));
      most = std::max(most, lists.back()->size());
    }
    for (size_t rank = 0; rank < most; ++rank) {
      Candidate candidate{.is_baseline = is_baseline};
      for (size_t i = 0; i < lists.size(); ++i) {
        const std::vector<GraphPlan>& list = *lists[i];
        candidate.plans.push_back(list.empty() ? candidates_[0].plans[i]
                                               : &list[rank < list.size() ? rank : 0]);
      }
      if (is_baseline && cycles(candidate) > kFarBehind * cycles(candidates_[0])) continue;
      candidates_.push_back(std::move(candidate));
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

Candidate& choose(std::vector<Candidate>& candidates, const Target& target, Objective objective) {
  constexpr double kAsFast = 1.02;
  const auto cycles = [](const Candidate& c) { return static_cast<double>(c.measured.cycles); };
  double slowest = kAsFast * std::ranges::min(candidates | std::views::transform(cycles));
  for (const Candidate& candidate : candidates) {
    if (candidate.is_baseline) slowest = std::min(slowest, cycles(candidate));
  }
  return *std::ranges::min_element(candidates, {}, [&](const Candidate& candidate) {
    const Events& events = candidate.measured.events;
    const double joules = energy(events, target.energy_pj).total();
    switch (objective) {
      case Objective::kLatency:
        return std::pair(cycles(candidate) > slowest ? 1.0 : 0.0, joules);
      case Objective::kEnergy:
        return std::pair(joules, cycles(candidate));
      case Objective::kTraffic:
        return std::pair(static_cast<double>(events.dram_bytes()), cycles(candidate));
      case Objective::kActivations:
        break;
    }
    return std::pair(static_cast<double>(events.activations), cycles(candidate));
  });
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
    tbb::parallel_for_each(std::get<Segment>(*segment).queues, [](Queue& queue) {
      if (!queue.empty()) queue = roll_loops(std::move(queue[0].body));
    });
    program.steps.push_back(std::move(*segment++));
  }
  if (!network.timing_only) chosen.weights.pack(program);

  program.debug.model = network.name;
  program.debug.graph = to_string(network);
  program.debug.host_macs = network.host_macs;
  int64_t first_piece = 0;
  for (const GraphPlan* plan : chosen.plans) {
    describe_graph(*plan, first_piece, program);
    first_piece += std::ssize(plan->schedule.pieces);
  }
  return program;
}

}  // namespace

Program generate(const Network& network, const Target& target, const PlanOptions& options,
                 const Measure& measure) {
  CandidateFinder finder(network, target, options);
  std::vector<Candidate>& candidates = finder.candidates();
  const Program empty = skeleton(network, target, options);
  tbb::parallel_for_each(candidates, [&](Candidate& candidate) {
    Program& program = candidate.program = empty;
    for (const GraphPlan* plan : candidate.plans) {
      program.steps.emplace_back(Emitter(*plan, candidate.weights, program).run());
    }
    if (candidates.size() > 1) candidate.measured = measure(program);
  });
  return finish(choose(candidates, target, options.objective), network);
}

}  // namespace cimc
