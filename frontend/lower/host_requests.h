#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "frontend/import.h"
#include "frontend/source/graph.h"

namespace cimc::inline frontend::importer {

constexpr std::string_view kAskedForByUser = "--on-host asks for it";

/// For each node, why `options` or its own numbers send it to the host; empty if they do not.
std::vector<std::string> host_requests(const SourceGraph& source, const ImportOptions& options);

}  // namespace cimc::inline frontend::importer
