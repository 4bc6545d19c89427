#pragma once

#include "backend/emit/build_nests.h"

namespace cimc::inline backend {

/// Adds a graph's layers, groups and memory plan to the debug information.
void describe_graph(const GraphPlan& plan, const Resources& resources, const GraphCode& code,
                    DebugInfo& debug);

}  // namespace cimc::inline backend
