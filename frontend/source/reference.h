#pragma once

// The model that `cimc check` takes for the truth. It is the source's own nodes in the source's own
// opset, so that a fault of the importer or of libonnx's converter shows as a difference.

#include <map>
#include <span>
#include <string>

#include "frontend/source/graph.h"

namespace cimc::inline frontend::importer {

/// Puts back the nodes that the model had before its opset was converted.
void undo_conversion(SourceGraph& graph);

/// A model for a Session with taps, in which each tensor of `taps` is shown under its name.
/// `shaped` is the simplified graph, which has the shapes that some nodes need to be spelt right.
std::string write_reference(SourceGraph graph, const SourceGraph& shaped,
                            std::span<const std::string> taps);

}  // namespace cimc::inline frontend::importer
