#pragma once

#include <cstdint>
#include <optional>

#include "midend/cost_model.h"
#include "midend/dataflow.h"
#include "midend/estimate.h"
#include "midend/schedule.h"

namespace cimc::inline midend {

/// One stream group for a chip whose layers sit on cores of their own. Each map is cut into about
/// `stripes` pieces, and the pieces are listed by when they can start, so that layers and samples
/// overlap. Nothing if the rows that are live at once exceed `capacity`.
std::optional<Schedule> schedule_pipeline(const Dataflow& flow, CostModel& costs,
                                          const Estimator& estimator, int64_t stripes,
                                          int64_t capacity);

}  // namespace cimc::inline midend
