#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "backend/tiling/conv_blocking.h"
#include "ir/graph.h"
#include "machine/isa/isa.h"

namespace cimc::inline backend {

/// Where a layer runs for good. One that is not on the arrays has only its cores.
struct PlacedLayer {
  /// The sub-operators of one output slice of one copy that share a core.
  struct Shard {
    int64_t core = 0;
    std::vector<Seat> seats;
  };

  std::vector<CoreLoad> cores;
  Mapping mapping;
  Replication replication;
  std::vector<std::vector<std::vector<Shard>>> shards;  // By copy and output slice.
};

using Placement = std::map<const Layer*, PlacedLayer>;

struct LayerRef {
  const Graph* graph = nullptr;
  const Layer* layer = nullptr;
};

/// The cells that one dense copy of the layer's weights takes, or 0 if it has none.
int64_t least_cells(const LayerRef& ref, const Target& target);

/// Ways to keep the layers' weights in the arrays of the estimator's target. Each has shorter
/// shards than the one before, for more copies. It is empty if they do not fit.
std::vector<Placement> place(std::span<const LayerRef> layers, const PlanOptions& options,
                             const Estimator& estimator);

/// Throws the error for a network that `place` finds no room for.
[[noreturn]] void refuse_placement(std::span<const LayerRef> layers, std::string_view network,
                                   const Target& target);

}  // namespace cimc::inline backend
