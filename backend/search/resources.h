#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "backend/place/placement.h"

namespace cimc::inline backend {

/// One way to divide the chip between weights that stay and weights that come and go.
struct Resources {
  /// What is in use, and left for the weights that come and go. It has the lowest cores, arrays and
  /// addresses of the weight buffer.
  Target target;
  Placement placement;
  std::set<const Layer*> in_weight_buffer;
  int64_t buffered_bytes = 0;  // Theirs, at the top of the weight buffer.
  bool fetches_program = true;

  Residency residency(const Layer& layer) const {
    return placement.contains(&layer)          ? Residency::kArrays
           : in_weight_buffer.contains(&layer) ? Residency::kWeightBuffer
                                               : Residency::kStreamed;
  }
};

/// The ways worth planning for, with the first `cores` cores of the chip. It is empty if the
/// weights of a chip that is programmed once do not fit those.
std::vector<Resources> divide_chip(std::span<const LayerRef> layers, const Target& chip,
                                   int64_t cores, const PlanOptions& options, const Score& score);

}  // namespace cimc::inline backend
