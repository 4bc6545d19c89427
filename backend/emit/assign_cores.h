#pragma once

#include <cstdint>
#include <vector>

#include "backend/search/plan_space.h"

namespace cimc::inline backend {

/// By layer: the cores of its blocking's teams. Layers that need few take turns, so that each finds
/// its weights written while the one before computed.
std::vector<std::vector<int64_t>> assign_cores(const GraphPlan& plan, int64_t cores);

}  // namespace cimc::inline backend
