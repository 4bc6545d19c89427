#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backend/mapping/conv_shape.h"
#include "machine/isa/tile.h"
#include "machine/target/target.h"
#include "midend/options.h"

namespace cimc::inline backend {

/// An axis of a dense kernel whose tiles complete `outputs` outputs each.
TileAxis gathering(Window window, int64_t outputs);

/// An axis whose tiles take `strides` strides' worth of inputs each, which no other tile takes.
TileAxis scattering(Window window, int64_t strides);

/// How a convolution lies in the arrays. Its output channels are cut into slices as wide as the
/// tile's, and each slice's input channels likewise, for each separate tap. The counts are for one
/// output slice.
struct Mapping {
  ConvShape shape;
  Tile tile;  // Of a whole slice. Only the last input slice has its bias rows.

  int64_t in_slices = 1;
  int64_t sub_operators = 1;
  int64_t written_rows = 0;  // Of all sub-operators.
  int64_t cells = 0;         // That they cover,
  int64_t weight_cells = 0;  // and of those, the ones that hold a weight.
  int64_t bytes = 0;         // In compact form.
  int64_t loaded_bytes = 0;  // More, if writes in parts need some of them again.
  int64_t chunk_bytes = 0;   // The most that one write needs in the weight buffer.

  int64_t out_slices() const {
    return ceil_div(shape.groups, tile.groups) * ceil_div(shape.out_channels, tile.out_channels);
  }
};

Mapping make_mapping(const ConvShape& shape, Tile tile, const Target& target);

/// Whether each row of the tile's matrix is one row of its compact form, so that it can be loaded
/// and written a few rows at a time.
constexpr bool is_compact(const Tile& tile) {
  return tile.groups == 1 && tile.y.outputs() * tile.x.outputs() == 1 &&
         tile.rows() == tile.compact_rows();
}

/// How many rows of the tile one write takes. A compact tile's fill half the weight buffer, while
/// the other half drains. One with shifted copies needs its whole kernel at once or, if that does
/// not fit, the taps of one input pixel after another.
int64_t rows_per_write(const Tile& tile, const Target& target);

/// The mappings of one kind that are worth pricing and that a core's memories can hold. Throws,
/// naming `layer`, if there is none.
std::vector<Mapping> mapping_candidates(const ConvShape& shape, const Target& target,
                                        const PlanOptions& options, std::string_view layer);

/// In words: "sdk 4x4x16 -> 2x2x32".
std::string to_string(const Mapping& mapping);

}  // namespace cimc::inline backend
