#pragma once

// A plan says how many cores are used, where each layer's weights stay, and each graph's schedule,
// mappings and blocks. All are ranked by one score, from one cost model.

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "backend/tiling/layer_planner.h"
#include "machine/format/program.h"
#include "midend/schedule.h"

namespace cimc::inline backend {

/// All that is decided about one graph before its code is written.
struct GraphPlan {
  const Dataflow* flow = nullptr;
  const CostModel* costs = nullptr;
  int64_t first_layer = 0;  // The graph's first in the program's table.
  Schedule schedule;
  std::vector<LayerPlan> layers;
};

struct Plan {
  const Resources* resources = nullptr;
  std::vector<GraphPlan> graphs;
  Cost estimate;
  double instructions = 0;  // That run, roughly.
};

/// It owns what its plans point to.
class PlanSpace {
 public:
  /// `empty` is the program with its layers' parameters, but no code.
  PlanSpace(const Network& network, const Program& empty, const PlanOptions& options);

  /// The plans that use at most `sram_bytes` and that the cost model cannot tell from the best, the
  /// most promising first. Throws if there is none.
  std::vector<Plan> shortlist(int64_t sram_bytes);

  /// What no plan on that many cores can beat, but for `feature_bytes`, which are as Score wants
  /// them.
  Cost bound(int64_t cores) const;

 private:
  /// One division of the chip, and the costs of layers under it.
  struct Region {
    Region(Resources resources, const PlanSpace& space);

    Resources resources;
    Estimator estimator;
    std::deque<LayerPlanner> planners;  // By graph.
  };

  std::deque<Region>& regions(int64_t cores);
  bool may_gain_from_fewer(const Plan& best, int64_t cores) const;
  void add_plans(std::vector<Plan>& plans, Region& region, int64_t sram_bytes) const;

  const Network& network_;
  const Target& chip_;
  const PlanOptions& options_;
  std::deque<Dataflow> flows_;
  std::vector<LayerRef> layers_;
  std::vector<int64_t> table_bytes_;  // By layer.
  Cost work_;                         // Of one core, if nothing were wasted.
  std::optional<Score> score_;
  std::map<int64_t, std::deque<Region>> regions_;  // By the count of cores.
};

}  // namespace cimc::inline backend
