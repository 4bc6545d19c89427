#pragma once

// The cost model only shortlists. Its best plans are emitted and timed, and those figures decide.

#include "backend/emit/emit.h"
#include "backend/generate.h"

namespace cimc::inline backend {

struct Candidate {
  Plan plan;
  Emitted emitted;
};

/// The best plan of the space that fits the SRAM, emitted into a copy of `empty`.
Candidate autotune(PlanSpace& space, const Program& empty, const PlanOptions& options,
                   const Measure& measure);

}  // namespace cimc::inline backend
