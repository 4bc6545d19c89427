#include "backend/generate.h"

#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <ranges>
#include <set>

#include "backend/graph_planner.h"
#include "backend/tables.h"
#include "support/error.h"

namespace cimc {
namespace {

/// One way to run the whole network: a plan for each of its graphs.
struct Candidate {
  std::vector<const GraphPlan*> plans;
  bool is_baseline = false;                    // `auto` is never slower than it.
  std::vector<std::vector<Parkable>> to_park;  // By graph, or empty.
  std::vector<Emitted> emitted;                // Their segments move to `program`.
  Program program;
  WeightTable weights;
  Measurement measured;
};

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
    add([&](GraphPlanner& planner) { return planner.shortlist(options.schedule); }, false);
    if (options.schedule != ScheduleKind::kAuto) return;
    add([](GraphPlanner& planner) { return planner.pipelines(); }, false);
    if (options.objective == Objective::kLatency) {
      size_t graph = 0;
      add(
          [&](GraphPlanner& planner) {
            return planner.frugal(candidates_[0].plans[graph++]->schedule);
          },
          false);
    }
    const double estimate = cycles(candidates_[0]);
    add([&](GraphPlanner& planner) { return planner.smaller(estimate); }, false);
    for (const ScheduleKind kind : {ScheduleKind::kThreshold, ScheduleKind::kLayerwise}) {
      add([&](GraphPlanner& planner) { return planner.shortlist(kind); }, true);
    }
  }

  std::vector<Candidate> take() { return std::move(candidates_); }

 private:
  /// The nth candidate takes each graph's nth plan, or the best that it has so far.
  template <class Make>
  void add(Make make, bool is_baseline) {
    constexpr double kFarBehind = 1.2, kStalls = 2000;  // More than the cost model errs by.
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
      if (is_baseline && cycles(candidate) > kFarBehind * cycles(candidates_[0]) + kStalls)
        continue;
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

/// Whether its unrolled code takes so much memory that no rivals should be built beside it.
bool is_huge(const Candidate& candidate) {
  constexpr int64_t kManyBlocks = 50000;
  int64_t blocks = 0;
  for (const GraphPlan* plan : candidate.plans) {
    for (const auto& [piece, blocking] :
         std::views::zip(plan->schedule.pieces, plan->lowering.blockings)) {
      blocks += piece.images.size() * blocking.rows.count * blocking.cols.count;
    }
  }
  return blocks > kManyBlocks;
}

/// Whether the candidate is timed against others.
bool is_contest(const Candidate& first, const PlanOptions& options) {
  return options.schedule == ScheduleKind::kAuto && !is_huge(first);
}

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
        return std::pair(cycles(candidate) > slowest ? HUGE_VAL : joules, cycles(candidate));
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

/// The same plans, with up to `arrays` of each core's holding large weights from early on.
Candidate with_parking(const Candidate& candidate, int64_t arrays, const Target& target) {
  Candidate parking{.plans = candidate.plans};
  for (const Emitted& emitted : candidate.emitted) {
    std::vector<int64_t> taken(target.cores.count);
    std::vector<Parkable>& chosen = parking.to_park.emplace_back();
    for (const Parkable& sub : emitted.parkable) {
      const bool is_large = 2 * sub.bytes > target.array.block_rows * target.array.block_cols;
      if (is_large && taken[sub.core]++ < arrays) chosen.push_back(sub);
    }
  }
  return parking;
}

/// Where the DRAM channel idles while early layers compute and later ones wait for it, arrays are
/// better spent on late weights. Each core keeps some for the work at hand.
std::vector<Candidate> parking_candidates(const Candidate& best, const Target& target) {
  constexpr double kNearTheBound = 1.01;
  std::vector<Candidate> candidates;
  const double dram_cycles = ratio(best.measured.events.dram_bytes(), target.dram.bytes_per_cycle);
  if (static_cast<double>(best.measured.cycles) < kNearTheBound * dram_cycles) return candidates;
  for (const int64_t arrays : std::set{target.cores.arrays / 4, target.cores.arrays - 2}) {
    Candidate parking = with_parking(best, arrays, target);
    if (!std::ranges::all_of(parking.to_park, &std::vector<Parkable>::empty))
      candidates.push_back(std::move(parking));
  }
  return candidates;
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
  for (const auto& [plan, emitted] : std::views::zip(chosen.plans, chosen.emitted)) {
    describe_graph(*plan, emitted.parked, first_piece, program);
    first_piece += std::ssize(plan->schedule.pieces);
  }
  return program;
}

/// Emits the candidates into copies of `empty`, and takes the best.
Candidate hold_contest(std::vector<Candidate> candidates, const Program& empty,
                       const PlanOptions& options, const Measure& measure) {
  const Target& target = empty.target;
  const bool is_timed = is_contest(candidates[0], options);
  if (!is_timed) candidates.resize(1);
  const auto build = [&](Candidate& candidate) {
    Program& program = candidate.program = empty;
    candidate.to_park.resize(candidate.plans.size());
    for (const auto& [plan, to_park] : std::views::zip(candidate.plans, candidate.to_park)) {
      candidate.emitted.push_back(Emitter(*plan, to_park, candidate.weights, program).run());
      program.steps.emplace_back(std::move(candidate.emitted.back().segment));
    }
    if (is_timed) candidate.measured = measure(program);
  };
  tbb::parallel_for_each(candidates, build);
  if (is_timed) {
    const auto cycles = [](const Candidate& candidate) { return candidate.measured.cycles; };
    std::vector<Candidate> more = parking_candidates(
        options.objective == Objective::kLatency ? *std::ranges::min_element(candidates, {}, cycles)
                                                 : choose(candidates, target, options.objective),
        target);
    tbb::parallel_for_each(more, build);
    std::ranges::move(more, std::back_inserter(candidates));
  }
  return std::move(choose(candidates, target, options.objective));
}

}  // namespace

Program generate(const Network& network, const Target& target, const PlanOptions& options,
                 const Measure& measure) {
  const Program empty = skeleton(network, target, options);
  std::deque<CandidateFinder> finders;  // They own the plans of the winners.
  std::vector<Candidate> winners;
  const auto compete = [&](double lane_area) {
    finders.emplace_back(
        network, target, options,
        target.array.rewritable ? Placement{} : place(network, target, options, lane_area));
    winners.push_back(hold_contest(finders.back().take(), empty, options, measure));
  };
  compete(kLaneAreas[0]);
  winners[0].is_baseline = true;
  if (!target.array.rewritable && target.cores.count > 1 && is_contest(winners[0], options)) {
    for (const double lane_area : kLaneAreas | std::views::drop(1)) {
      try {
        compete(lane_area);
      } catch (const Error&) {
        continue;  // On a nearly full chip, only some placements fit.
      }
      if (!is_contest(winners.back(), options)) winners.pop_back();
    }
  }
  return finish(choose(winners, target, options.objective), network);
}

}  // namespace cimc
