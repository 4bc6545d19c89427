#pragma once

// Some numbers must never pass through a lossy code, whatever the samples show.

#include <string_view>
#include <vector>

#include "frontend/source/graph.h"

namespace cimc::inline frontend::importer {

/// For each node, why it must stay in float on the host; empty if it need not.
std::vector<std::string_view> reasons_to_stay_exact(const SourceGraph& source);

}  // namespace cimc::inline frontend::importer
