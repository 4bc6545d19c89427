#pragma once

#include <optional>

#include "backend/tiling/blocking.h"
#include "ir/graph.h"
#include "midend/estimate.h"

namespace cimc::inline backend {

/// The best blocks for a piece of a layer that runs on up to `cores` vector units alone. A window
/// too large for the local buffer is split by channel, or reduced in parts. Nothing if none fits.
std::optional<Blocking> block_vector(const Graph& graph, const Layer& layer, const Work& work,
                                     int64_t cores, const Estimator& estimator);

/// The bytes of local buffer that one output of the layer needs.
int64_t least_local_bytes(const Graph& graph, const Layer& layer);

}  // namespace cimc::inline backend
