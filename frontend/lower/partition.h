#pragma once

#include "frontend/import.h"
#include "frontend/lower/lowering.h"
#include "ir/graph.h"

namespace cimc::inline frontend::importer {

/// Decides what runs where, and lowers a simplified graph. It frees the weights that it has used.
Network partition(SourceGraph& source, const ImportOptions& options);

/// Cuts a finished lowering into Graphs and host steps.
Network assemble(Lowering& lowering);

}  // namespace cimc::inline frontend::importer
