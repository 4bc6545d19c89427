#pragma once

#include <cstdint>

#include "frontend/source/graph.h"

namespace cimc::importer {

/// A hash of the input shapes, operators and weights. It is the same however they are stored.
uint64_t fingerprint(const SourceGraph& graph);

}  // namespace cimc::importer
