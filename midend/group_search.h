#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "midend/estimate.h"
#include "midend/schedule.h"

namespace cimc::inline midend {

/// What is settled when the groups of a stage are planned.
struct Planning {
  const Dataflow& flow;
  CostModel& costs;
  const Estimator& estimator;
  int64_t capacity = 0;  // Of the SRAM.
  int64_t samples = 1;

  /// By value: where it waits if it outlives its group.
  std::vector<MemorySpace> spaces;
  /// By layer: the bytes of the kept values that are made before it and read from it on.
  std::vector<int64_t> kept_before;
};

struct GroupPlan {
  Group group;
  Estimate after;
};

/// The best tiling of `layers` that fits the SRAM. With `must_stream`, it has several stripes
/// wherever there are rows for them.
std::optional<GroupPlan> plan_group(const Planning& planning, Range layers, const Estimate& before,
                                    bool must_stream = false);

/// The whole graph as a pipeline, with each height of stripes that fits.
std::vector<GroupPlan> plan_pipelines(const Planning& planning);

/// Holds weights in up to `share` of the weight buffer, if not all fit.
void hold_weights(const Planning& planning, Group& group, double share);

/// Adds one more run of a group that is no pipeline.
Estimate estimate_group(const Planning& planning, const Group& group, const Estimate& before,
                        bool is_first_run);

/// The SRAM that the layer needs at the least, if it keeps nothing.
int64_t least_sram_bytes(const Planning& planning, int64_t layer);

}  // namespace cimc::inline midend
