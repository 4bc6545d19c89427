#include "runtime/kernels/packing.h"

#include <algorithm>
#include <map>
#include <utility>

namespace cimc::inline runtime {
namespace {

/// How far the input of tile row `i` lies from the first tap of the output of tile column `o`.
int64_t distance(const TileAxis& axis, int64_t i, int64_t o) {
  return i * axis.gap - (o - axis.behind) * axis.stride;
}

int64_t phase_of(const TileAxis& axis, int64_t o) {
  return ((o - axis.behind) % axis.advance + axis.advance) % axis.advance;
}

class DensePacker {
 public:
  DensePacker(const ArrayContents& contents, const Program& program, WeightPool& pool)
      : sub_(program.sub_operators[contents.sub]),
        tile_(sub_.tile),
        cells_(cells_of(contents, program)),
        offsets_(row_offsets(sub_, program)),
        builder_(best_dot(), pool, tile_.y.outputs() * tile_.x.outputs() > 1) {}

  DenseWeights pack() {
    const int64_t width = tile_.pixel_outputs();
    for (int64_t out = sub_.cols.begin / width; out * width < sub_.cols.end; ++out) {
      const Range cols = intersect(sub_.cols, {out * width, (out + 1) * width});
      for (int64_t col = cols.begin; col < cols.end; col += builder_.width()) {
        add_columns(out, intersect(cols, {col, col + builder_.width()}));
      }
    }
    return builder_.finish(tile_.y.advance, tile_.x.advance);
  }

 private:
  /// Below this many channels, a run of one pixel is too short to pay for its loop.
  static constexpr int64_t kFewChannels = 32;

  void add_columns(int64_t out, Range cols) {
    const int64_t oy = out / tile_.x.outputs(), ox = out % tile_.x.outputs();
    const PanelBuilder::Outputs outputs{phase_of(tile_.y, oy), phase_of(tile_.x, ox),
                                        cols.begin - out * tile_.pixel_outputs()};
    const int64_t channels = tile_.pixel_inputs();
    const int64_t pixels = tile_.x.gap == 1 && channels < kFewChannels ? tile_.x.inputs : 1;
    const int64_t length = pixels * channels;
    const Range input_rows = intersect(sub_.rows, {0, tile_.input_rows()});
    for (int64_t first = input_rows.begin / length * length; first < input_rows.end;
         first += length) {
      const int64_t in = first / channels;
      const int64_t dy = distance(tile_.y, in / tile_.x.inputs, oy);
      const int64_t dx = distance(tile_.x, in % tile_.x.inputs, ox);
      const Range rows = intersect(input_rows, {first, first + length});
      const bool in_window = Range{0, window_span(tile_.y)}.contains(dy) &&
                             overlap({0, window_span(tile_.x)}, {dx, dx + pixels});
      if (rows.empty() || !in_window) continue;
      builder_.add_run(outputs, block(rows, cols), dy, dx * channels + rows.begin - first,
                       offsets_of(rows));
    }
    const Range bias_rows = intersect(sub_.rows, {tile_.input_rows(), tile_.rows()});
    if (!bias_rows.empty()) {
      builder_.add_constant(outputs, block(bias_rows, cols), offsets_of(bias_rows));
    }
  }

  CellBlock block(Range rows, Range cols) const {
    const int64_t pitch = sub_.cols.size();
    return {&cells_[(rows.begin - sub_.rows.begin) * pitch + cols.begin - sub_.cols.begin], pitch,
            rows.size(), cols.size()};
  }

  const int32_t* offsets_of(Range rows) const { return &offsets_[rows.begin - sub_.rows.begin]; }

  const SubOperator& sub_;
  const Tile& tile_;
  std::vector<int16_t> cells_;
  std::vector<int32_t> offsets_;
  PanelBuilder builder_;
};

/// For one phase of rows: the weights of each tap, by [phase of the column][channel].
using TapPatterns = std::map<std::pair<int64_t, int64_t>, std::vector<int32_t>>;
constexpr std::pair<int64_t, int64_t> kConstants{-1, -1};  // Sorts before every tap.

std::vector<TapPatterns> tap_patterns(const ArrayContents& contents, const Program& program) {
  const SubOperator& sub = program.sub_operators[contents.sub];
  const Tile& tile = sub.tile;
  const std::vector<int16_t> cells = cells_of(contents, program);
  const std::vector<int32_t> offsets = row_offsets(sub, program);
  const std::vector<int32_t> zeros(tile.x.advance * tile.groups);
  std::vector<TapPatterns> phases(tile.y.advance, {{kConstants, zeros}});
  for_each_weight_run(tile, sub.rows, sub.cols, [&](int64_t row, Range cols, int64_t) {
    const int64_t in = row / tile.groups, out = cols.begin / tile.groups;
    const int64_t oy = out / tile.x.outputs(), ox = out % tile.x.outputs();
    TapPatterns& taps = phases[phase_of(tile.y, oy)];
    for (int64_t col = cols.begin; col < cols.end; ++col) {
      const int32_t weight = cells[(row - sub.rows.begin) * sub.cols.size() + col - sub.cols.begin];
      const int64_t lane = phase_of(tile.x, ox) * tile.groups + col - out * tile.groups;
      taps[kConstants][lane] += weight * offsets[row - sub.rows.begin];
      if (weight == 0 || row >= tile.input_rows()) continue;
      const std::pair tap{distance(tile.y, in / tile.x.inputs, oy),
                          distance(tile.x, in % tile.x.inputs, ox)};
      taps.try_emplace(tap, zeros).first->second[lane] += weight;
    }
  });
  return phases;
}

DiagonalWeights pack_diagonal(const ArrayContents& contents, const Program& program) {
  const Tile& tile = program.sub_operators[contents.sub].tile;
  std::vector<TapPatterns> phases = tap_patterns(contents, program);

  // Where the rectangle holds the whole tile, all phases are alike and one will do.
  if (std::ranges::count(phases, phases[0]) == std::ssize(phases)) phases.resize(1);
  const bool alike = std::ranges::all_of(phases, [&](const TapPatterns& taps) {
    return std::ranges::all_of(taps, [&](const auto& tap) {
      return std::equal(tap.second.begin() + tile.groups, tap.second.end(), tap.second.begin());
    });
  });

  DiagonalWeights weights{.period = alike ? tile.groups : tile.x.advance * tile.groups};
  const int64_t length = weights.period + vector_lanes();
  for (const TapPatterns& taps : phases) {
    DiagonalWeights::Phase& phase = weights.phases.emplace_back();
    phase.weights.reserve(taps.size() * length);
    for (const auto& [tap, pattern] : taps) {
      for (int64_t i = 0; i < length; ++i) phase.weights.push_back(pattern[i % weights.period]);
      if (tap == kConstants) continue;
      phase.taps.push_back({static_cast<int32_t>(tap.first),
                            static_cast<int32_t>(tap.second % tile.x.stride),
                            static_cast<int32_t>(tap.second / tile.x.stride * tile.groups)});
    }
  }
  return weights;
}

}  // namespace

std::vector<int32_t> row_offsets(const SubOperator& sub, const Program& program) {
  const Tile& tile = sub.tile;
  const std::vector<uint8_t>& zeros = program.layers[sub.layer].input_zero;
  std::vector<int32_t> offsets;
  offsets.reserve(sub.rows.size());
  for (int64_t row = sub.rows.begin; row < sub.rows.end; ++row) {
    if (row < tile.input_rows()) {
      offsets.push_back(-zeros[sub.in_channel + row % tile.pixel_inputs()]);
    } else {
      offsets.push_back(row == tile.input_rows() ? 1 : 255);
    }
  }
  return offsets;
}

bool is_diagonal(const Tile& tile) {
  // The diagonal kernel adds up the cells that give one output the same tap, in 16 bits.
  const int64_t meetings =
      ceil_div(tile.y.outputs(), tile.y.advance) * ceil_div(tile.x.outputs(), tile.x.advance);
  return tile.in_channels == 1 && tile.out_channels == 1 && meetings < 256;
}

PackedWeights pack(const ArrayContents& contents, const Program& program, WeightPool& pool) {
  if (is_diagonal(program.sub_operators[contents.sub].tile))
    return pack_diagonal(contents, program);
  return DensePacker(contents, program, pool).pack();
}

}  // namespace cimc::inline runtime
