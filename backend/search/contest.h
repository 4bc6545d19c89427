#pragma once

// The cost model only shortlists. Its best plans are emitted and timed, and those figures decide.

#include <vector>

#include "backend/emit/emitter.h"
#include "backend/generate.h"

namespace cimc::inline backend {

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

/// Whether the first candidate is worth timing against others.
bool is_contest(const Candidate& first, const PlanOptions& options);

/// Emits the candidates into copies of `empty`, and keeps the best. Under `latency` the fastest
/// follows it.
std::vector<Candidate> hold_contest(std::vector<Candidate> candidates, const Program& empty,
                                    const PlanOptions& options, const Measure& measure);

/// The best of candidates that have been timed.
Candidate& choose(std::vector<Candidate>& candidates, const Target& target, Objective objective);

}  // namespace cimc::inline backend
