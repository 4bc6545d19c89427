#pragma once

// How a kernel lies in an array: a box of inputs on the rows, a box of outputs on the columns, and
// in each cell the tap that links the two, or zero.

#include <cstdint>
#include <optional>

#include "support/range.h"

namespace cimc::inline machine {

/// One axis of a tile. In a sweep, tile `t` reads the inputs `t * advance * stride + i * gap`,
/// counted from the first output's first tap, and adds to the outputs `t * advance + o - behind`.
///
/// A gathering axis has `behind` 0: its inputs overlap the next tile's and its outputs are
/// complete. A scattering axis reads each input once, and also adds to outputs that earlier tiles
/// began.
struct TileAxis {
  int64_t kernel = 1, stride = 1, dilation = 1;
  int64_t inputs = 1, gap = 1;
  int64_t advance = 1, behind = 0;

  constexpr int64_t outputs() const { return behind + advance; }

  /// The tap that links input `i` to output `o`.
  constexpr std::optional<int64_t> tap(int64_t i, int64_t o) const {
    const int64_t offset = i * gap - (o - behind) * stride;
    if (offset < 0 || offset % dilation != 0 || offset / dilation >= kernel) return std::nullopt;
    return offset / dilation;
  }

  /// How many tiles complete `count` outputs.
  constexpr int64_t sweep(int64_t count) const { return ceil_div(count + behind, advance); }

  auto operator<=>(const TileAxis&) const = default;
};

/// The matrix has the rows [y.inputs][x.inputs][groups][in_channels], then `bias_rows`, and the
/// columns [y.outputs][x.outputs][groups][out_channels]. Groups lie along the diagonal.
///
/// Its compact form is [y.kernel][x.kernel][in_channels], then `bias_rows`, by
/// [groups][out_channels]. The first bias row is driven at 1 and the others at 255. Bias cells are
/// zero in the columns of `behind` outputs, so that each output gets its bias once.
struct Tile {
  TileAxis y, x;
  int64_t groups = 1, in_channels = 1, out_channels = 1;  // The channels of one group.
  int64_t bias_rows = 0;

  constexpr int64_t pixel_inputs() const { return groups * in_channels; }
  constexpr int64_t pixel_outputs() const { return groups * out_channels; }
  constexpr int64_t input_rows() const { return y.inputs * x.inputs * pixel_inputs(); }
  constexpr int64_t rows() const { return input_rows() + bias_rows; }
  constexpr int64_t cols() const { return y.outputs() * x.outputs() * pixel_outputs(); }
  constexpr int64_t compact_rows() const { return y.kernel * x.kernel * in_channels + bias_rows; }
  constexpr int64_t compact_bytes() const { return compact_rows() * pixel_outputs(); }

  auto operator<=>(const Tile&) const = default;
};

/// Calls `visit(row, cols, offset)` for each run of cells in a rectangle of the matrix that holds
/// weights: the cells `cols` of `row` are the compact form's bytes from `offset` on.
template <class Visit>
void for_each_weight_run(const Tile& tile, Range rows, Range cols, Visit visit) {
  const int64_t width = tile.pixel_outputs();
  const Range in_pixels{rows.begin / tile.pixel_inputs(),
                        ceil_div(std::min(rows.end, tile.input_rows()), tile.pixel_inputs())};
  const auto run = [&](int64_t row, Range cells, int64_t offset) {
    const Range kept = intersect(cells, cols);
    if (!kept.empty()) visit(row, kept, offset + kept.begin - cells.begin);
  };
  for (int64_t out = cols.begin / width; out * width < cols.end; ++out) {
    const int64_t oy = out / tile.x.outputs(), ox = out % tile.x.outputs();
    for (int64_t in = in_pixels.begin; in < in_pixels.end; ++in) {
      const auto ky = tile.y.tap(in / tile.x.inputs, oy), kx = tile.x.tap(in % tile.x.inputs, ox);
      if (!ky || !kx) continue;
      const int64_t first_row = in * tile.pixel_inputs();
      const Range kept = intersect({first_row, first_row + tile.pixel_inputs()}, rows);
      const int64_t tap = (*ky * tile.x.kernel + *kx) * tile.in_channels;
      int64_t group = (kept.begin - first_row) / tile.in_channels;
      int64_t channel = (kept.begin - first_row) % tile.in_channels;
      for (int64_t row = kept.begin; row < kept.end; ++row) {
        const int64_t first = group * tile.out_channels;
        run(row, Range{first, first + tile.out_channels}.shifted(out * width),
            (tap + channel) * width + first);
        if (++channel == tile.in_channels) channel = 0, ++group;
      }
    }
    if (oy < tile.y.behind || ox < tile.x.behind) continue;
    for (int64_t row = std::max(rows.begin, tile.input_rows()); row < rows.end; ++row) {
      run(row, {out * width, (out + 1) * width}, (tile.compact_rows() - tile.rows() + row) * width);
    }
  }
}

/// What writing a rectangle of the matrix takes from the compact form.
struct TileWeights {
  Range span;         // From the first byte that it needs to the last.
  int64_t cells = 0;  // That hold a weight. Each drains one byte from the weight buffer.
};

inline TileWeights tile_weights(const Tile& tile, Range rows, Range cols) {
  TileWeights weights;
  for_each_weight_run(tile, rows, cols, [&](int64_t, Range cells, int64_t offset) {
    weights.span = hull(weights.span, {offset, offset + cells.size()});
    weights.cells += cells.size();
  });
  return weights;
}

}  // namespace cimc::inline machine
