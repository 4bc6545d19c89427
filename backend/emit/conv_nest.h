#pragma once

// The loops of a piece that runs on the arrays.

#include <span>

#include "backend/emit/piece_context.h"

namespace cimc::inline backend {

/// For a layer whose weights are written as it runs. `copy` has all of `slices`, or is empty.
void add_written_conv(const PieceContext& piece, const Mapping& mapping,
                      std::span<const OutputSlice> slices, WeightMover& weights, WeightCopy copy);

/// For a layer whose weights stay in `arrays`. `slices` are all that it has.
void add_stationary_conv(const PieceContext& piece, const PlacedLayer& placed,
                         std::span<const OutputSlice> slices, BufferId arrays);

}  // namespace cimc::inline backend
