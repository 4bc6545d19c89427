#pragma once

// What the user settles about a model's inputs.

#include <map>
#include <span>
#include <string>

#include "frontend/source/graph.h"

namespace cimc::inline frontend::importer {

/// Gives every input a fixed shape. A dynamic batch that `shapes` does not give is 1.
void fix_input_shapes(SourceGraph& graph, const std::map<std::string, Shape>& shapes);

/// Turns an input into a constant, from one number for all its elements or one for each. `shape`
/// may be null; a dynamic dimension then follows from the count of the numbers.
void make_input_constant(SourceGraph& graph, const std::string& name,
                         std::span<const double> numbers, const Shape* shape);

}  // namespace cimc::inline frontend::importer
