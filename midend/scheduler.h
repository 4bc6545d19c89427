#pragma once

#include <cstdint>
#include <vector>

#include "midend/estimate.h"
#include "midend/options.h"
#include "midend/schedule.h"

namespace cimc::inline midend {

/// Verified schedules that use at most `capacity` bytes of SRAM, the best estimate first. Only
/// `auto` gives more than one. Throws if a layer cannot fit.
std::vector<Schedule> schedule_graph(const Dataflow& flow, CostModel& costs,
                                     const Estimator& estimator, const PlanOptions& options,
                                     int64_t capacity);

}  // namespace cimc::inline midend
