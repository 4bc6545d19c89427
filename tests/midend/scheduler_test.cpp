#include "midend/scheduler.h"

#include <gtest/gtest.h>

#include <map>

#include "midend/shapes.h"

namespace cimc {
namespace {

/// A cycle for each 64 outputs, and weights too small to matter.
class FlatCosts : public CostModel {
 public:
  const std::optional<PieceCost>& cost(int64_t, const Work& work) override {
    if (work.direct) return known_[work];
    const int64_t outputs = work.images * work.rows * work.cols * work.channels;
    return known_[work] = {.cycles = 50 + static_cast<double>(outputs) / 64, .fixed_cycles = 50};
  }
  int64_t channel_grain(int64_t) const override { return 16; }
  std::span<const int64_t> cores(int64_t) const override { return {}; }

 private:
  std::map<Work, std::optional<PieceCost>> known_;
};

Schedule schedule(const Graph& graph, int64_t sram_bytes, PlanOptions options = {}) {
  const Target target = load_target("sram-edge");
  const Dataflow flow(graph, options.batch);
  FlatCosts costs;
  return Scheduler(flow, costs, target, options).propose(options.schedule, sram_bytes).front();
}

/// Each map has 64 KiB.
Graph residual_block() {
  Shapes net;
  const ValueId stem = net.conv(net.input(64, 64, 3), 16, 3);
  net.conv(net.conv(stem, 16, 3), 16, 3);
  return net.finish(net.conv(net.plus(stem), 4, 1));
}

TEST(Scheduler, StreamsAcrossAResidualWhenTheMapsExceedTheSram) {
  const Schedule result = schedule(residual_block(), 48 * 1024);
  ASSERT_EQ(result.groups.size(), 1);
  EXPECT_TRUE(result.groups[0].stream);
  EXPECT_EQ(result.homes[1], Home::kStream);
}

TEST(Scheduler, CutsAStreamIntoStripsWhenItsRowsAreTooWide) {
  const Schedule result = schedule(residual_block(), 6 * 1024, {.objective = Objective::kTraffic});
  ASSERT_EQ(result.groups.size(), 1);
  EXPECT_GT(result.groups[0].strips, 1);
}

TEST(Scheduler, LayerwiseSendsEveryValueThroughDram) {
  const Schedule result =
      schedule(residual_block(), 1 << 20, {.schedule = ScheduleKind::kLayerwise});
  EXPECT_EQ(result.homes, std::vector(5, Home::kDram));
  EXPECT_EQ(result.pieces.size(), 4);
}

TEST(Scheduler, ThresholdStreamsJustTheLayersWithLargeInputsAndFewWeights) {
  const Schedule result = schedule(residual_block(), 1 << 20,
                                   {.schedule = ScheduleKind::kThreshold,
                                    .size_threshold = 64 * 1024,
                                    .weight_threshold = 2304});
  ASSERT_EQ(result.groups.size(), 2);  // The 3x3 kernels have exactly 2304 weights.
  EXPECT_FALSE(result.groups[0].stream);
  EXPECT_EQ(result.groups[1].layers, (Range{3, 4}));
  EXPECT_TRUE(result.groups[1].stream);
  EXPECT_EQ(result.homes[3], Home::kSram);
}

TEST(Scheduler, AStreamedLayerRunsAheadByItsReadersHalo) {
  Shapes net;
  const Graph graph = net.finish(net.conv(net.conv(net.input(4, 8, 1), 2, 1), 1, 3));
  const Schedule result =
      schedule(graph, 1024, {.schedule = ScheduleKind::kThreshold, .size_threshold = 1});
  EXPECT_EQ(to_string(result, Dataflow(graph, 1)), R"(stream
  layer0 [0:3, 0:8, 0:2]
  layer1 [0:2, 0:8, 0:1]
  layer0 [3:4, 0:8, 0:2]
  layer1 [2:4, 0:8, 0:1]
)");
}

TEST(Scheduler, EveryLayerOfAStreamOfFewStripesRunsOnceInEachStep) {
  Shapes net;
  ValueId x = net.input(32, 8, 1);
  for (int layer = 0; layer < 5; ++layer) x = net.conv(x, 1, 3);
  const Schedule result =
      schedule(net.finish(x), 1 << 20, {.schedule = ScheduleKind::kThreshold, .size_threshold = 1});
  ASSERT_EQ(result.pieces.size(), 2 * 5);
  EXPECT_EQ(result.pieces[0].box.rows, (Range{0, 16 + 4}));
  EXPECT_EQ(result.pieces[9].box.rows, (Range{16, 32}));
}

TEST(Scheduler, SplitsAGlobalPoolByChannelWhenItsInputExceedsTheSram) {
  Shapes net;
  const Schedule result = schedule(net.finish(net.global_pool(net.input(16, 16, 256))), 32 * 1024);
  ASSERT_EQ(result.pieces.size(), 8);  // Two windows and their results must fit at once.
  EXPECT_EQ(result.pieces[1].box, (Box{{0, 1}, {0, 1}, {32, 64}}));
}

}  // namespace
}  // namespace cimc
