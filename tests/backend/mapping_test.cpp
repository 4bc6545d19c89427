#include "backend/mapping/mapping.h"

#include <gtest/gtest.h>

#include <array>

namespace cimc {
namespace {

/// How many of a tile's outputs have their window across one, two and four blocks.
std::array<int64_t, 3> positions(const Tile& tile) {
  const auto straddles = [](const TileAxis& axis, int64_t output) {
    int64_t taps = 0;
    for (int64_t input = 0; input < axis.inputs; ++input) taps += axis.tap(input, output) ? 1 : 0;
    EXPECT_GT(taps, 0);
    return taps < axis.kernel ? 1 : 0;
  };
  std::array<int64_t, 3> counts{};
  for (int64_t y = 0; y < tile.y.outputs(); ++y) {
    for (int64_t x = 0; x < tile.x.outputs(); ++x) {
      counts.at(straddles(tile.y, y) + straddles(tile.x, x)) += tile.out_channels;
    }
  }
  return counts;
}

TEST(BlockMapping, HasTheColumnsThatTheFormulasGive) {
  constexpr int64_t kOutputs = 5;
  for (const auto& [kx, ky, x, y] :
       {std::array<int64_t, 4>{3, 3, 3, 3}, {3, 3, 4, 6}, {5, 2, 7, 3}, {1, 3, 2, 4}}) {
    const Tile tile{scattering({ky}, y), scattering({kx}, x), 1, 2, kOutputs};
    const auto [n1, n2, n3] = positions(tile);
    EXPECT_EQ(n1, kOutputs * (x - kx + 1) * (y - ky + 1));
    EXPECT_EQ(n2, 2 * kOutputs * ((kx - 1) * (y - ky + 1) + (ky - 1) * (x - kx + 1)));
    EXPECT_EQ(n3, 4 * kOutputs * (kx - 1) * (ky - 1));
    EXPECT_EQ(tile.cols(), n1 + n2 + n3);
    EXPECT_EQ(tile.rows(), x * y * 2);
  }
}

TEST(TileAxis, ASweepGivesEachOutputEachTapOnce) {
  constexpr int64_t kOutputs = 7;
  for (const Window window : {Window{3}, {3, 2}, {5, 3}, {2, 3}, {1, 2}}) {
    for (const TileAxis& axis : {gathering(window, 1), gathering(window, 3), scattering(window, 1),
                                 scattering(window, 4)}) {
      std::vector<int> uses(kOutputs * window.kernel);
      for (int64_t tile = 0; tile < axis.sweep(kOutputs); ++tile) {
        for (int64_t i = 0; i < axis.inputs; ++i) {
          for (int64_t o = 0; o < axis.outputs(); ++o) {
            const int64_t output = tile * axis.advance + o - axis.behind;
            const auto tap = axis.tap(i, o);
            if (!tap || output < 0 || output >= kOutputs) continue;
            EXPECT_EQ(tile * axis.advance * window.stride + i * axis.gap,
                      output * window.stride + *tap);
            ++uses[output * window.kernel + *tap];
          }
        }
      }
      EXPECT_EQ(uses, std::vector(uses.size(), 1));
    }
  }
}

TEST(Mapping, DepthwiseKernelsLieAlongTheDiagonal) {
  const Tile tile{gathering({3}, 1), gathering({3}, 1), 4, 1, 1};
  for_each_weight_run(
      tile, {0, tile.rows()}, {0, tile.cols()},
      [](int64_t row, Range cols, int64_t) { EXPECT_EQ(cols, (Range{row % 4, row % 4 + 1})); });
  EXPECT_EQ(tile_weights(tile, {0, tile.rows()}, {0, tile.cols()}).cells, 36);
}

TEST(Mapping, EachKindOffersOnlyItsOwnTiles) {
  const Target target = load_target("sram-edge");
  const ConvShape shape{{{3}, 16, 14, false}, {{3}, 16, 14, false}, 1, 16, 16};
  const auto tiles = [&](MappingKind kind) {
    return mapping_candidates(shape, target, {.mapping = kind}, "conv");
  };
  for (const Mapping& m : tiles(MappingKind::kIm2col))
    EXPECT_EQ(m.tile.cols(), m.tile.out_channels);
  for (const Mapping& m : tiles(MappingKind::kSdk)) EXPECT_EQ(m.tile.y.behind + m.tile.x.behind, 0);
  for (const Mapping& m : tiles(MappingKind::kBlock)) {
    EXPECT_TRUE(m.tile.y.behind == 2 && m.tile.x.behind == 2 && m.tile.y.inputs >= 3 &&
                m.tile.x.inputs >= 3);
    EXPECT_LE(m.tile.rows(), target.array.block_rows);
  }
}

}  // namespace
}  // namespace cimc
