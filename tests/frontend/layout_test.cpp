#include "frontend/lower/layout.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace cimc::importer {
namespace {

using enum Axis;
using testing::ElementsAre;

const Layout kMap = channels_first({.rows = 4, .cols = 5, .channels = 6});

TEST(Layout, TransposesThatCancelLeaveNoTrace) {
  const Layout last = transposed(kMap, {1, 6, 4, 5}, {0, 2, 3, 1}).value();
  EXPECT_EQ(last, default_layout({1, 4, 5, 6}, 3));
  EXPECT_EQ(transposed(last, {1, 4, 5, 6}, {0, 3, 1, 2}), kMap);
}

TEST(Layout, AChannelShuffleOnlyReordersTheChannels) {
  const Layout shuffled = transposed(kMap, {2, 3, 20}, {1, 0, 2}).value();
  EXPECT_THAT(offsets(digits_on(shuffled, kChannel)), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_EQ(extent_of(shuffled), extent_of(kMap));
}

TEST(Layout, AnAxisCannotEndInsideADigitThatItDoesNotDivide) {
  EXPECT_TRUE(split_by_axis(kMap, {12, 10}));
  EXPECT_FALSE(split_by_axis(kMap, {4, 30}));
}

TEST(Layout, AxesBeyondTheRowsAndColumnsAreImages) {
  EXPECT_EQ(extent_of(default_layout({7, 3}, 1)), (Extent{1, 7, 1, 3}));
  EXPECT_EQ(extent_of(default_layout({2, 3, 9}, 1)), (Extent{2, 9, 1, 3}));
  EXPECT_EQ(extent_of(default_layout({2, 3, 4, 5, 6}, 4)), (Extent{6, 4, 5, 6}));
}

TEST(Layout, AligningSplitsDigitsUntilTheyMatch) {
  const Alignment both = align({{6, kChannel}}, {{2, kRow}, {3, kCol}}).value();
  EXPECT_EQ(both.from, (Layout{{2, kChannel, 3}, {3, kChannel, 1}}));
  EXPECT_FALSE(align({{3, kRow}, {2, kCol}}, {{2, kRow}, {3, kCol}}));
}

TEST(Layout, AnEdgeUndoesAPixelShuffle) {
  const Layout map = channels_first({.rows = 3, .cols = 5, .channels = 4});
  const Edge edge = make_edge({}, transposed(map, {2, 2, 3, 5}, {2, 0, 3, 1}).value());
  EXPECT_THAT(edge.view, ElementsAre(3, 2, 5, 2));
  EXPECT_THAT(edge.order, ElementsAre(0, 2, 1, 3));
}

}  // namespace
}  // namespace cimc::importer
