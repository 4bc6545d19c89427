#include "midend/scheduler.h"

#include <gmock/gmock.h>

#include "midend/flat_costs.h"
#include "midend/shapes.h"
#include "support/error.h"

namespace cimc {
namespace {

constexpr int64_t kKiB = 1024;

Schedule schedule(const Graph& graph, int64_t sram_bytes, PlanOptions options = {},
                  FlatCosts costs = {}) {
  const Target target = load_target("sram-edge");
  const Estimator estimator(target, Score(options.objective, {}, target), true);
  return schedule_graph(Dataflow(graph, options.batch), costs, estimator, options, sram_bytes)[0];
}

/// Each map has 64 KiB.
Graph residual_block() {
  Shapes net;
  const ValueId stem = net.conv(net.input(64, 64, 3), 16, 3);
  net.conv(net.conv(stem, 16, 3), 16, 3);
  return net.finish(net.conv(net.plus(stem), 4, 1));
}

TEST(Scheduler, StreamsAcrossAResidualWhenTheMapsExceedTheSram) {
  const Schedule result = schedule(residual_block(), 48 * kKiB, {.objective = Objective::kTraffic});
  ASSERT_EQ(result.stages[0].groups.size(), 1);
  EXPECT_TRUE(result.stages[0].groups[0].stream);
  EXPECT_EQ(result.spaces[1], MemorySpace::kLineBuffer);
}

TEST(Scheduler, CutsAStreamIntoStripsWhenItsRowsAreTooWide) {
  const Schedule result = schedule(residual_block(), 6 * kKiB, {.objective = Objective::kTraffic});
  ASSERT_EQ(result.stages[0].groups.size(), 1);
  EXPECT_GT(result.stages[0].groups[0].tiling.strips, 1);
}

TEST(Scheduler, NoMapLeavesARoomySram) {
  const Schedule result = schedule(residual_block(), 1024 * kKiB);
  for (const ValueId value : {1, 2, 3}) EXPECT_NE(result.spaces[value], MemorySpace::kDram);
}

TEST(Scheduler, LayerwiseSendsEveryValueThroughDram) {
  const Schedule result =
      schedule(residual_block(), 1024 * kKiB, {.schedule = ScheduleKind::kLayerwise});
  EXPECT_EQ(result.spaces, std::vector(5, MemorySpace::kDram));
  EXPECT_EQ(result.stages[0].groups.size(), 4);
}

TEST(Scheduler, ThresholdStreamsJustTheLayersWithLargeInputsAndFewWeights) {
  const Schedule result = schedule(residual_block(), 1024 * kKiB,
                                   {.schedule = ScheduleKind::kThreshold,
                                    .size_threshold = 64 * kKiB,
                                    .weight_threshold = 2304});  // What the 3x3 kernels have.
  std::vector<bool> streams;
  for (const Group& group : result.stages[0].groups) streams.push_back(group.stream);
  EXPECT_THAT(streams, testing::ElementsAre(false, false, false, true));
  EXPECT_EQ(result.spaces[3], MemorySpace::kSram);
}

TEST(Scheduler, SplitsAGlobalPoolByChannelWhenItsInputExceedsTheSram) {
  Shapes net;
  const Schedule result = schedule(net.finish(net.global_pool(net.input(16, 16, 256))), 32 * kKiB);
  const Work& piece = result.stages[0].groups[0].usual[0];
  EXPECT_LT(2 * 16 * 16 * piece.channels, 32 * kKiB);  // One arrives while another is pooled.
}

TEST(Scheduler, HeavyWeightsServeTheWholeBatchAtOnceWhileLargeMapsGoOneByOne) {
  Shapes net;
  const ValueId features = net.global_pool(net.conv(net.input(64, 64, 3), 16, 3));
  const Graph graph = net.finish(net.conv(net.conv(features, 16, 1), 16, 1));
  FlatCosts costs;
  costs.weight_bytes = {{2, 4096 * kKiB}, {3, 4096 * kKiB}};
  const Schedule result = schedule(graph, 96 * kKiB, {.batch = 8}, costs);
  EXPECT_EQ(result.stages.front().groups.front().usual[0].images, 1);
  EXPECT_EQ(result.stages.back().samples, 8);
  EXPECT_EQ(result.stages.back().groups.back().usual.back().images, 8);
}

TEST(Scheduler, LayersWithCoresOfTheirOwnMakeOnePipeline) {
  FlatCosts costs;
  costs.own_cores = {{0}, {1}, {2}, {3}};
  const Schedule result = schedule(residual_block(), 1024 * kKiB, {.batch = 8}, costs);
  ASSERT_EQ(result.stages[0].groups.size(), 1);
  EXPECT_TRUE(result.stages[0].groups[0].tiling.pipelined);
}

TEST(Scheduler, RefusesALayerWhoseSmallestPieceDoesNotFit) {
  EXPECT_THAT([] { schedule(residual_block(), 128); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("does not fit the SRAM")));
}

}  // namespace
}  // namespace cimc
