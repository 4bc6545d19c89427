#pragma once

#include "frontend/source/graph.h"
#include "support/fingerprint.h"

namespace cimc::inline frontend::importer {

/// Input shapes are left out, so that making a dimension dynamic changes nothing.
Fingerprint fingerprint(const SourceGraph& graph);

}  // namespace cimc::inline frontend::importer
