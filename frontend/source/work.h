#pragma once

// How much work a node is, from its shapes alone.

#include "frontend/source/graph.h"
#include "support/arithmetic.h"

namespace cimc::inline frontend::importer {

/// The products of any operator that multiplies matrices, its subgraphs aside. Where shapes depend
/// on the data, it is the least that they can be.
int64_t count_macs(const SourceGraph& graph, const Node& node);

/// All the work of a node on the host. An If costs its dearer branch, and a Loop or Scan its body
/// for each trip.
HostWork count_work(const SourceGraph& graph, const Node& node);
HostWork count_work(const SourceGraph& graph, std::span<const Node> nodes);

/// The tensor's elements, with 1 for each unknown dimension; 0 if it is absent.
double least_elements(const SourceGraph& graph, TensorId id);

/// Counts are made in doubles, and stop here, so that no sum or batch of them overflows.
int64_t to_count(double count);

}  // namespace cimc::inline frontend::importer
