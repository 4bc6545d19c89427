#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "backend/tiling/conv_blocking.h"
#include "ir/graph.h"
#include "machine/isa/isa.h"

namespace cimc::inline backend {

/// Where a layer's weights sit for good, on a target that is programmed once.
struct ResidentLayer {
  /// The sub-operators of one output slice of one copy that share a core.
  struct Lane {
    int64_t core = 0;
    std::vector<Seat> seats;
  };

  Mapping mapping;
  Spread spread;
  std::vector<Range> slices;
  std::vector<std::vector<std::vector<Lane>>> lanes;  // By copy and slice.
};

using Placement = std::map<const Layer*, ResidentLayer>;

/// Even a tiny lane ties its core to one more layer's pace, so each counts as this part of an
/// array. The first suits most networks.
inline constexpr std::array kLaneAreas{0.2, 0.4, 0.1};

/// Maps every Conv of the network and packs it into the arrays. Spare cells go to wider tiles and
/// to copies, wherever they save the most time. Throws if the model does not fit.
Placement place(const Network& network, const Target& target, const PlanOptions& options,
                double lane_area = kLaneAreas[0]);

}  // namespace cimc::inline backend
