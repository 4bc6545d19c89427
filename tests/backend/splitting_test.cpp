#include "backend/mapping/splitting.h"

#include <gmock/gmock.h>

#include <numeric>

namespace cimc {
namespace {

using testing::ElementsAre;

constexpr Target::Array kArray{.block_rows = 8, .block_cols = 4};

Tile dense(int64_t inputs, int64_t outputs, int64_t bias_rows = 0) {
  return {.in_channels = inputs, .out_channels = outputs, .bias_rows = bias_rows};
}

/// How many of the tile's rectangles hold the first bias row of each of its columns.
std::vector<int> biases(const Tile& tile) {
  std::vector<int> counts(tile.cols());
  for (const auto& [rows, cols] : cut_matrix(tile, kArray)) {
    for_each_weight_run(tile, rows, cols, [&](int64_t row, Range cells, int64_t) {
      for (int64_t col = cells.begin; col < cells.end && row == tile.input_rows(); ++col)
        ++counts[col];
    });
  }
  return counts;
}

TEST(CutMatrix, ByRowsLeavesTheBiasInTheLastPart) {
  EXPECT_THAT(cut_matrix(dense(12, 4, 2), kArray),
              ElementsAre(Rectangle{{0, 8}, {0, 4}}, Rectangle{{8, 14}, {0, 4}}));
  EXPECT_EQ(biases(dense(12, 4, 2)), std::vector(4, 1));
}

TEST(CutMatrix, ByColumnsCutsTheBiasWithThem) {
  EXPECT_THAT(cut_matrix(dense(6, 6, 2), kArray),
              ElementsAre(Rectangle{{0, 8}, {0, 4}}, Rectangle{{0, 8}, {4, 6}}));
  EXPECT_EQ(biases(dense(6, 6, 2)), std::vector(6, 1));
}

TEST(CutMatrix, BothWaysKeepsTheBiasRowsTogether) {
  EXPECT_THAT(cut_matrix(dense(7, 6, 2), kArray),
              ElementsAre(Rectangle{{0, 7}, {0, 4}}, Rectangle{{0, 7}, {4, 6}},
                          Rectangle{{7, 9}, {0, 4}}, Rectangle{{7, 9}, {4, 6}}));
  EXPECT_EQ(biases(dense(7, 6, 2)), std::vector(6, 1));
}

TEST(CutMatrix, UnderScatteringOnlyTheTileThatBeginsAnOutputAddsItsBias) {
  const Tile tile{.x = scattering({3}, 3), .bias_rows = 1};
  EXPECT_THAT(biases(tile), ElementsAre(0, 0, 1, 1, 1));
}

TEST(KernelSlices, OnlyTheLastInputSliceHasBiasRows) {
  const ConvShape shape{.groups = 2, .in_channels = 5, .out_channels = 3, .bias_rows = 2};
  const Mapping mapping{.shape = shape, .tile = dense(2, 2, 2)};
  EXPECT_THAT(output_slices(mapping, {0, 6}),
              ElementsAre(Range{0, 2}, Range{2, 3}, Range{3, 5}, Range{5, 6}));
  const std::vector<KernelSlice> slices = kernel_slices(mapping, {5, 6});
  ASSERT_EQ(slices.size(), 3);
  EXPECT_EQ(slices[0].inputs, (Range{5, 7}));
  EXPECT_EQ(slices[1].tile, dense(2, 1));
  EXPECT_EQ(slices[2].tile, dense(1, 1, 2));
}

TEST(SplitBias, CellsAndRemainderAddUpToTheBias) {
  for (const int32_t bias : {0, 1, -128, 254, 32512, -64897, 64898, 2000000000}) {
    const auto [cells, remainder] = split_bias(bias, 3);
    EXPECT_EQ(cells[0] + 255 * (cells[1] + cells[2]) + remainder, bias);
    EXPECT_EQ(remainder == 0, std::abs(bias) <= 127 + 2 * 127 * 255);
  }
}

TEST(PackCompact, TakesTheSliceOutOfTheKernelWithTapsOutermost) {
  const ConvShape shape{
      .x = {{2}, 2, 1, false}, .in_channels = 3, .out_channels = 3, .bias_rows = 1};
  std::vector<int8_t> codes(18), compact(10);
  std::iota(codes.begin(), codes.end(), 0);
  const KernelSlice slice{{{}, gathering({2}, 1), 1, 2, 2, 1}, {1, 3}, {1, 3}};
  pack_compact(slice, shape, codes, std::vector{50, 60, 70}, compact);
  EXPECT_THAT(compact, ElementsAre(8, 14, 10, 16, 9, 15, 11, 17, 60, 70));
}

}  // namespace
}  // namespace cimc
