#include "backend/search/contest.h"

#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

namespace cimc::inline backend {
namespace {

int64_t block_count(const Piece& piece, const Blocking& blocking) {
  return piece.images.size() * blocking.rows.count * blocking.cols.count;
}

/// Whether its unrolled code takes so much memory that no rivals should be built beside it.
bool is_huge(const Candidate& candidate) {
  constexpr int64_t kManyBlocks = 50000;
  int64_t blocks = 0;
  for (const GraphPlan* plan : candidate.plans) {
    for (const auto& [piece, blocking] :
         std::views::zip(plan->schedule.pieces, plan->lowering.blockings)) {
      blocks += block_count(piece, blocking);
    }
  }
  return blocks > kManyBlocks;
}

/// What one block of one output slice takes at the least.
int64_t least_instructions(const Mapping& mapping, const Target& target) {
  const bool is_rewritten = target.array.rewritable && mapping.sub_operators > target.cores.arrays;
  return mapping.in_slices + mapping.sub_operators * (is_rewritten ? 2 : 1) + 1;
}

int64_t least_instructions(const Candidate& candidate, const Target& target) {
  int64_t instructions = 0;
  for (const GraphPlan* plan : candidate.plans) {
    for (const auto& [piece, blocking] :
         std::views::zip(plan->schedule.pieces, plan->lowering.blockings)) {
      int64_t each = 2;
      if (plan->flow->weights(piece.layer) > 0) {
        const Mapping& mapping = plan->lowering.mappings[piece.layer];
        each = piece.box.channels.size() / mapping.tile.pixel_outputs() *
               least_instructions(mapping, target);
      }
      instructions += block_count(piece, blocking) * each;
    }
  }
  return instructions;
}

/// Emission takes several times the memory of the code, so long programs take turns. On a chip
/// that is programmed once, that would cost much time and seldom save memory.
void build_each(std::vector<Candidate>& candidates, const Target& target, auto build) {
  constexpr int64_t kInstructionsAtOnce = 100000;
  if (!target.array.rewritable) return tbb::parallel_for_each(candidates, build);
  int64_t longest = 1;
  for (const Candidate& candidate : candidates)
    longest = std::max(longest, least_instructions(candidate, target));
  const int64_t at_once = std::max<int64_t>(kInstructionsAtOnce / longest, 1);
  for (auto wave : candidates | std::views::chunk(at_once)) tbb::parallel_for_each(wave, build);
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

std::vector<Candidate*> finalists(std::vector<Candidate>& candidates, const Target& target,
                                  Objective objective) {
  Candidate& best = choose(candidates, target, objective);
  Candidate& fastest = *std::ranges::min_element(
      candidates, {}, [](const Candidate& candidate) { return candidate.measured.cycles; });
  if (&fastest == &best || objective != Objective::kLatency) return {&best};
  return {&best, &fastest};
}

}  // namespace

bool is_contest(const Candidate& first, const PlanOptions& options) {
  return options.schedule == ScheduleKind::kAuto && !is_huge(first);
}

std::vector<Candidate> hold_contest(std::vector<Candidate> candidates, const Program& empty,
                                    const PlanOptions& options, const Measure& measure) {
  const Target& target = empty.target;
  const bool is_timed = is_contest(candidates[0], options);
  if (!is_timed) candidates.resize(1);
  check_instruction_count(least_instructions(candidates[0], target));  // Before memory fills up.
  const auto build = [&](Candidate& candidate) {
    Program& program = candidate.program = empty;
    candidate.to_park.resize(candidate.plans.size());
    for (const auto& [plan, to_park] : std::views::zip(candidate.plans, candidate.to_park)) {
      candidate.emitted.push_back(Emitter(*plan, to_park, candidate.weights, program).run());
      program.steps.emplace_back(std::move(candidate.emitted.back().segment));
    }
    if (is_timed) candidate.measured = measure(program);
  };
  build_each(candidates, target, build);
  if (is_timed) {
    std::vector<Candidate> more;
    for (const Candidate* finalist : finalists(candidates, target, options.objective)) {
      std::ranges::move(parking_candidates(*finalist, target), std::back_inserter(more));
    }
    build_each(more, target, build);
    std::ranges::move(more, std::back_inserter(candidates));
  }
  std::vector<Candidate> left;
  for (Candidate* finalist : finalists(candidates, target, options.objective))
    left.push_back(std::move(*finalist));
  return left;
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
    const double joules = energy(events, 0, target).total();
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

}  // namespace cimc::inline backend
