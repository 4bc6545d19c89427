#include <gmock/gmock.h>

#include "backend/mapping/conv_shape.h"

namespace cimc {
namespace {

using testing::FieldsAre;

constexpr Window kDilated{.kernel = 3, .dilation = 4, .pad_before = 4};

TEST(ConvAxis, ADenseKernelReadsItsBlockAndAHalo) {
  const ConvAxis axis({.kernel = 3, .pad_before = 1}, 16, 16, false);
  EXPECT_THAT(axis.halo({4, 4}, 0), FieldsAre(FieldsAre(3, 6, 1), 0));
  EXPECT_THAT(axis.halo({0, 4}, 0), FieldsAre(FieldsAre(0, 5, 1), 1));  // After one of padding.
}

TEST(ConvAxis, APhaseOfADilatedKernelIsDenseOnEveryFourthInput) {
  const ConvAxis axis(kDilated, 32, 32, false);
  EXPECT_EQ(axis.phases, 4);
  EXPECT_EQ(axis.reach(2), 4);
  EXPECT_THAT(axis.halo({5, 2, 4}, 0), FieldsAre(FieldsAre(1, 4, 4), 0));  // Outputs 5 and 9.
}

TEST(ConvAxis, AStrideThatDividesTheDilationLeavesFewerPhases) {
  const ConvAxis axis({.kernel = 3, .stride = 2, .dilation = 4}, 32, 12, false);
  EXPECT_EQ(axis.phases, 2);
  EXPECT_EQ(axis.window.stride, 1);
}

TEST(ConvAxis, EachTapIsAPointKernelOnShiftedInputs) {
  const ConvAxis axis(kDilated, 32, 32, true);
  EXPECT_EQ(axis.taps, 3);
  EXPECT_THAT(axis.halo({8, 2}, 0).inputs, FieldsAre(4, 2, 1));
  EXPECT_THAT(axis.halo({8, 2}, 2).inputs, FieldsAre(12, 2, 1));
}

TEST(ConvAxis, ATapThatFallsOnPaddingReadsNothing) {
  const ConvAxis axis(kDilated, 4, 4, true);
  EXPECT_EQ(axis.halo({0, 4}, 0).inputs.count, 0);
  EXPECT_DOUBLE_EQ(axis.real_share(), 1.0 / 3);
}

TEST(ConvAxis, AStridedPointKernelSkipsTheInputsThatItDoesNotRead) {
  EXPECT_THAT(ConvAxis({.stride = 2}, 16, 8, false).halo({0, 8}, 0).inputs, FieldsAre(0, 8, 2));
}

}  // namespace
}  // namespace cimc
