#pragma once

#include "frontend/graph.h"
#include "frontend/import.h"
#include "frontend/lower/lowering.h"

namespace cimc::importer {

/// Decides what runs where, and lowers a simplified graph. It frees the weights that it has used.
Network partition(SourceGraph& source, const ImportOptions& options);

/// Cuts a finished lowering into Graphs and host steps.
Network assemble(Lowering& lowering);

}  // namespace cimc::importer
