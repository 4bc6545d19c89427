#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "backend/mapping/mapping.h"
#include "backend/tiling/blocking.h"
#include "midend/estimate.h"

namespace cimc::inline backend {

/// Where a layer's weights are between its pieces.
enum class Residency : uint8_t {
  kStreamed,      // In DRAM.
  kWeightBuffer,  // For good, and written to the arrays for each use.
  kArrays,        // For good, each sub-operator in a place of its own.
};

/// How a layer whose weights stay in the arrays is spread over the cores. A shard is the run of an
/// output slice's sub-operators that share a core.
struct Replication {
  int64_t copies = 1;
  int64_t shard_size = 1;
  int64_t most_on_a_core = 1;  // Of the layer's sub-operators.

  int64_t shards(const Mapping& mapping) const {
    return ceil_div(mapping.sub_operators, shard_size);
  }
};

struct LayerPlan {
  Mapping mapping;  // If it runs on the arrays.
  Blocking blocking;
};

/// The best blocks for a layer whose weights stay in the arrays, or nothing if none fits.
std::optional<Blocking> block_stationary(const Mapping& mapping, const Replication& replication,
                                         const Work& work, const Estimator& estimator);

/// The best of `candidates`, which have just the work's channels, for a layer whose weights are
/// written to the arrays as it runs.
std::optional<LayerPlan> choose_mapping(std::span<const Mapping> candidates, Residency residency,
                                        const Work& work, const Estimator& estimator);

}  // namespace cimc::inline backend
