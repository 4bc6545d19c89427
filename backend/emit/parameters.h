#pragma once

#include "ir/graph.h"
#include "machine/format/program.h"

namespace cimc::inline backend {

/// The layer's entry in the parameter table. Its bias is what the arrays' bias rows leave over.
LayerParameters layer_parameters(const Graph& graph, const Layer& layer, const Target& target);

}  // namespace cimc::inline backend
