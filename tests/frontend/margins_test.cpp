#include "frontend/quantize/margins.h"

#include <gtest/gtest.h>

namespace cimc {
namespace {

/// The span for the last of some Relu channels, from each one's two highest peaks.
Span last_span(const std::vector<std::pair<float, float>>& peaks) {
  std::vector<ChannelStatistics> channels;
  for (const auto& [first, second] : peaks) {
    channels.push_back({.span = {0, first}, .runner_up = {0, second}});
  }
  return expected_spans(channels, std::vector(peaks.size(), ErrorWeights{1, 1}), {1, 14, 14, 1}, 16)
      .back();
}

TEST(Margins, ChannelsWithSteadyPeaksKeepTheirOwnSpans) {
  const Span span = last_span({{10, 9.9}, {5, 4.9}, {1, 1}});
  EXPECT_EQ(span.low, 0);
  EXPECT_GT(span.high, 1);
  EXPECT_LT(span.high, 3);
}

TEST(Margins, WhereChannelsFireRarelyAQuietOneGetsTheRoomOfTheOthers) {
  EXPECT_GT(last_span({{10, 9}, {9, 0}, {8, 1}, {1, 1}}).high, 8);
}

TEST(Margins, AnOutlierIsCoveredButGetsNoMargin) {
  EXPECT_EQ(last_span({{1, 1}, {50, 1}}).high, 50);
}

}  // namespace
}  // namespace cimc
