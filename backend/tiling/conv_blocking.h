#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "backend/mapping/mapping.h"
#include "backend/tiling/blocking.h"

namespace cimc::inline backend {

/// How a layer is spread over arrays that are programmed once. A lane is the run of an output
/// slice's sub-operators that share a core.
struct Spread {
  int64_t copies = 1;
  int64_t lane_size = 1;

  int64_t lanes(const Mapping& mapping) const { return ceil_div(mapping.sub_operators, lane_size); }
};

struct ConvPlan {
  Mapping mapping;
  Blocking blocking;
};

/// The best blocks for `work` under one mapping, or nothing if none fits. `shape` has just the
/// work's channels. `spread` is for a target that is programmed once.
std::optional<Blocking> block_conv(const ConvShape& shape, const Mapping& mapping, const Work& work,
                                   const Target& target, const Preference& preference,
                                   std::optional<Spread> spread = std::nullopt);

/// The best of `candidates`, with its blocks.
std::optional<ConvPlan> choose_mapping(const ConvShape& shape, std::span<const Mapping> candidates,
                                       const Work& work, const Target& target,
                                       const Preference& preference);

}  // namespace cimc::inline backend
