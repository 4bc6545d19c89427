#pragma once

// The parts of a program that describe its layers, beside the code.

#include "backend/emit/emitter.h"
#include "machine/format/program.h"

namespace cimc::inline backend {

/// The layer's entry in the parameter table. Its bias is what the arrays' bias rows leave over.
LayerParameters layer_parameters(const Graph& graph, const Layer& layer, const Target& target);

/// Adds a graph's layers, groups and memory plan to the debug information. Its pieces there start
/// at `first_piece`.
void describe_graph(const GraphPlan& plan, std::span<const Parkable> parked, int64_t first_piece,
                    Program& program);

}  // namespace cimc::inline backend
