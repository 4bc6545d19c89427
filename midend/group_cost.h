#pragma once

// What a group takes under one tiling: its room in the SRAM, and its time.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "midend/estimate.h"
#include "midend/line_buffers.h"

namespace cimc::inline midend {

/// A group with all that follows from its tiling.
struct TiledGroup {
  const GroupGraph& graph;
  const Tiling& tiling;
  const Stripes& stripes;
  std::span<const LineWindow> windows;
};

/// By member: the size of its largest piece.
std::vector<Work> usual_work(const TiledGroup& group);

/// The most SRAM that the group takes at once, beside the kept values that it finds there. `costs`
/// is by member, or empty to leave out their scratch.
int64_t sram_bytes(const TiledGroup& group, std::span<const PieceCost> costs);

/// By member: whether its weights stay in the weight buffer. If not all fit, the largest stay in up
/// to `share` of it, while the others have room to pass through, since DRAM can bring small ones
/// again without falling behind.
std::vector<bool> weights_to_hold(const TiledGroup& group, std::span<const PieceCost> costs,
                                  int64_t capacity, double share);

/// Adds one run of a group whose layers take turns on the cores. Its code is fetched on the first.
Estimate estimate_in_order(const TiledGroup& group, std::span<const PieceCost> costs,
                           const std::vector<bool>& holds_weights, bool is_first_run,
                           const Estimator& estimator, Estimate total);

/// The same for a pipeline, by following each core's time from piece to piece.
Estimate estimate_pipeline(const TiledGroup& group, std::span<const PieceCost> costs,
                           const CostModel& model, const Estimator& estimator, Estimate total);

}  // namespace cimc::inline midend
