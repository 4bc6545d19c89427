#pragma once

#include <cstdint>
#include <vector>

#include "backend/emit/feature_mover.h"
#include "backend/emit/weight_mover.h"
#include "backend/search/plan_space.h"
#include "midend/line_buffers.h"

namespace cimc::inline backend {

/// The buffers of a graph's values that outlast a group.
struct ValueBuffers {
  ValueBuffers(const GraphPlan& plan, LoopProgram& loops);

  std::vector<BufferId> dram, kept;  // By value.
};

/// A group with its steps, and the buffers that it runs in.
struct GroupBuffers {
  GroupBuffers(const GraphPlan& plan, const Stage& stage, const Group& group,
               const ValueBuffers& values, LoopProgram& loops);

  const Group& group;
  GroupGraph graph;
  Stripes stripes;
  std::vector<LineState> lines;
  std::vector<SlotRing> partial_sums, staging;  // By member.
  WeightMover::Layout weights;
};

}  // namespace cimc::inline backend
