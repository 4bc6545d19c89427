#include "midend/scheduler.h"

#include <gmock/gmock.h>

#include <map>

#include "midend/shapes.h"
#include "support/error.h"

namespace cimc {
namespace {

constexpr int64_t kKiB = 1024;

/// A cycle for each 64 outputs, and no weights unless a test gives some.
class FlatCosts : public CostModel {
 public:
  const std::optional<PieceCost>& cost(int64_t layer, const Work& work) override {
    std::optional<PieceCost>& cost = known_[{layer, work}];
    if (work.direct) return cost;
    const int64_t outputs = work.images * work.rows * work.cols * work.channels;
    return cost = {.cycles = 50 + static_cast<double>(outputs) / 64,
                   .fixed_cycles = 50,
                   .weight_bytes = weight_bytes[layer],
                   .loaded_bytes = weight_bytes[layer]};
  }
  Grain grain(int64_t) const override { return {.channels = 16}; }
  std::span<const CoreLoad> cores(int64_t layer) const override {
    return own_cores.empty() ? std::span<const CoreLoad>() : std::span(own_cores).subspan(layer, 1);
  }

  std::map<int64_t, int64_t> weight_bytes;  // By layer.
  std::vector<CoreLoad> own_cores;          // One for each layer, or none.

 private:
  std::map<std::pair<int64_t, Work>, std::optional<PieceCost>> known_;
};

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
  EXPECT_LT(16 * 16 * piece.channels, 32 * kKiB);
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
