#pragma once

#include <cstdint>
#include <functional>

#include "ir/graph.h"
#include "machine/cost/cost.h"
#include "machine/format/program.h"
#include "midend/options.h"

namespace cimc::inline backend {

struct Measurement {
  int64_t cycles = 0;
  Events events;
};

/// Times a program that has no weights yet. It may be called from several threads.
using Measure = std::function<Measurement(const Program&)>;

/// Plans and emits a quantized network. The cost model shortlists plans, and `measure` decides.
Program generate(const Network& network, const Target& target, const PlanOptions& options,
                 const Measure& measure);

}  // namespace cimc::inline backend
