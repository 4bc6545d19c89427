#pragma once

#include "frontend/float_graph.h"
#include "frontend/import.h"
#include "frontend/lower/lowering.h"

namespace cimc::inline frontend::importer {

/// Decides what runs where, and lowers a simplified graph. It frees the weights that it has used.
FloatNetwork partition(SourceGraph& source, const ImportOptions& options);

/// Cuts a finished lowering into Graphs and host steps.
FloatNetwork assemble(Lowering& lowering);

}  // namespace cimc::inline frontend::importer
