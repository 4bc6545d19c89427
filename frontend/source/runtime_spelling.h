#pragma once

// ONNX Runtime refuses some valid nodes, crashes on some, and gives wrong values for others. These
// functions spell the same work in ways that it handles.

#include <span>
#include <vector>

#include "frontend/source/graph.h"

namespace cimc::inline frontend::importer {

/// Writes out the arguments that a node leaves implicit, as far as its inputs' shapes are known.
void spell_out_arguments(SourceGraph& graph, Node& node);

/// The nodes as ONNX Runtime should get them, in the graph's opset.
std::vector<Node> spell_for_runtime(SourceGraph& graph, std::span<const Node> nodes);

/// The same for all nodes of a graph that is not simplified. `shaped` is a copy that is.
std::vector<Node> spell_with_shapes(SourceGraph& graph, const SourceGraph& shaped);

}  // namespace cimc::inline frontend::importer
