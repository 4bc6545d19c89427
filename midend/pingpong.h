#pragma once

#include <cstdint>
#include <optional>

#include "midend/planning.h"
#include "midend/schedule.h"

namespace cimc::inline midend {

/// One layer that runs to its end before the next begins. What is kept is in the SRAM whole. The
/// rest comes and goes through DRAM in split ranges, the next moving while one computes.
struct PingPongPlan {
  int64_t layer = 0;
  Work tile;
  bool channels_outer = false;  // Weights stay and inputs come again, rather than the reverse.
  Estimate after;
};

/// The best split of the layer that fits the SRAM.
std::optional<PingPongPlan> plan_pingpong(const Planning& planning, int64_t layer,
                                          const Estimate& before);

/// The SRAM that the layer needs at the least, if it keeps nothing.
int64_t least_sram_bytes(const Planning& planning, int64_t layer);

void append(Schedule& schedule, const Planning& planning, const PingPongPlan& plan);

}  // namespace cimc::inline midend
