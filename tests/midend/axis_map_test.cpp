#include "midend/axis_map.h"

#include <gtest/gtest.h>

namespace cimc {
namespace {

TEST(AxisMap, NeighbouringStripesOfA3x3ConvShareTwoRowsAndSkipThePadding) {
  const AxisMap same({.kernel = 3, .pad_before = 1}, 16, 16);
  EXPECT_EQ(same.inputs({0, 8}), (Range{0, 9}));
  EXPECT_EQ(same.inputs({8, 16}), (Range{7, 16}));
  EXPECT_EQ(same.reach(8), 10);
}

TEST(AxisMap, AnOutputIsReadyOnceItsLastTapHasArrived) {
  const AxisMap strided({.kernel = 3, .stride = 2, .pad_before = 1}, 9, 5);
  EXPECT_EQ(strided.ready(1), 0);
  EXPECT_EQ(strided.ready(2), 1);
  EXPECT_EQ(strided.ready(8), 4);
  EXPECT_EQ(strided.ready(9), 5);  // The last window ends in padding.
  EXPECT_EQ(strided.first_needed(2), 3);
}

TEST(AxisMap, AWindowWhollyInPaddingReadsNothing) {
  EXPECT_TRUE(AxisMap({.pad_before = 2}, 4, 8).inputs({0, 2}).empty());
}

TEST(AxisMap, AFlipNeedsTheWholeInputFirstButOnlyAFewRowsAtOnce) {
  const AxisMap flip(Taps{.index = {3, 2, 1, 0}}, 4);
  EXPECT_EQ(flip.ready(3), 0);
  EXPECT_EQ(flip.first_needed(1), 0);
  EXPECT_EQ(flip.inputs({0, 2}), (Range{2, 4}));
  EXPECT_EQ(flip.reach(2), 2);
}

TEST(AxisMap, ABroadcastHoldsItsOneInputToTheEnd) {
  const AxisMap gate = AxisMap::broadcast(7);
  EXPECT_EQ(gate.ready(0), 0);
  EXPECT_EQ(gate.ready(1), 7);
  EXPECT_EQ(gate.first_needed(6), 0);
  EXPECT_EQ(gate.first_needed(7), 1);
}

}  // namespace
}  // namespace cimc
