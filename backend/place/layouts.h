#pragma once

#include <cstdint>
#include <vector>

#include "backend/place/placement.h"

namespace cimc::inline backend {

/// For one sample.
struct LayoutCost {
  double cycles = 0;  // Of its busiest core.
  double score = 0;   // Of its energy, and of its share of all cores and of the SRAM's port.
};

/// One way to lay a layer out for good, before its number of copies is known.
struct Layout {
  Mapping mapping;
  int64_t shard_size = 1;  // Off the arrays a layer has no shards, and a copy is a core.
  int64_t most_copies = 1;
  double area = 0;  // Of one copy, in arrays.
  LayoutCost
      alone;  // With one copy, on the whole map. More copies, and stripes, only add to the work.
};

/// With the blocks that `copies` really get, in the stripes of a pipeline.
LayoutCost cost_of(const Layout& layout, int64_t copies, int64_t images,
                   const Estimator& estimator);

/// The layouts that are worth choosing from. It is empty if none fits a core.
std::vector<Layout> layouts_of(const LayerRef& layer, const PlanOptions& options,
                               const Estimator& estimator);

}  // namespace cimc::inline backend
