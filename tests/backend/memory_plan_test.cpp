#include "backend/memory/memory_plan.h"

#include <gmock/gmock.h>

#include "backend/search/graph_planner.h"
#include "midend/shapes.h"
#include "midend/stream.h"

namespace cimc {
namespace {

/// The height of each value's line buffer when the whole graph streams in stripes of `height`.
std::vector<int64_t> line_buffer_heights(const Graph& graph, int64_t height) {
  const Target target = load_target("sram-edge");
  const PlanOptions options;
  const Dataflow flow(graph, 1);
  LayerPlanner layers(graph, target, options, {});
  const Estimator estimator(target, options.objective);
  Schedule schedule = empty_schedule(flow);
  append(schedule, {flow, layers, estimator, 0, std::vector<bool>(flow.value_count())},
         {.layers = {0, flow.layer_count()}, .height = height});
  const MemoryPlan plan =
      plan_memory(flow, schedule, layers.lower(schedule).blockings, target.sram.bytes()).value();
  std::vector<int64_t> heights(flow.value_count());
  for (const Buffer& buffer : plan.buffers) heights[buffer.value] = buffer.most_rows_live;
  return heights;
}

TEST(LineBuffers, HoldAStripeAndTheHaloOfTheirReader) {
  Shapes net;
  const Graph graph =
      net.finish(net.conv(net.conv(net.conv(net.input(32, 32, 8), 8, 3), 8, 5), 8, 1));
  EXPECT_THAT(line_buffer_heights(graph, 1), testing::ElementsAre(3, 5, 1, 1));
  EXPECT_THAT(line_buffer_heights(graph, 2), testing::ElementsAre(4, 6, 2, 2));
}

TEST(LineBuffers, AResidualWaitsInADelayLineForTheRowsThatItsBranchLags) {
  Shapes net;
  const ValueId stem = net.conv(net.input(32, 32, 8), 8, 1);
  net.conv(net.conv(net.conv(stem, 8, 3), 8, 3), 8, 3);
  EXPECT_EQ(line_buffer_heights(net.finish(net.plus(stem)), 1)[stem], 1 + 3);
}

TEST(MemoryPlan, RowsThatLiveAtOnceNeverShareAnAddress) {
  Shapes net;
  ValueId x = net.conv(net.input(96, 96, 3), 16, 3);
  for (int block = 0; block < 3; ++block) {
    const ValueId skip = net.conv(x, 24, 3, 2);
    net.conv(net.conv(net.conv(skip, 96, 1), 96, 3, 1, 96), 24, 1);
    x = net.plus(skip);
  }
  const Graph graph = net.finish(net.global_pool(x));
  const Target target = load_target("sram-edge", {{"sram.kib=48"}});
  const PlanOptions options;
  GraphPlanner planner(graph, 0, target, options, {});
  const MemoryPlan plan = planner.shortlist(ScheduleKind::kAuto).front().memory;

  std::vector<std::pair<Range, Range>> rows;  // Addresses and lifetime.
  for (const Buffer& buffer : plan.buffers) {
    for (const Buffer::Row& row : buffer.rows) {
      if (!row.pieces.empty())
        rows.emplace_back(Range{row.address, row.address + buffer.row_bytes()}, row.pieces);
    }
  }
  ASSERT_GT(rows.size(), 96);
  for (const auto& a : rows) {
    ASSERT_TRUE((Range{0, target.sram.bytes()}.contains(a.first)));
    const auto clashes = [&](const auto& b) {
      return overlap(a.first, b.first) && overlap(a.second, b.second);
    };
    ASSERT_EQ(std::ranges::count_if(rows, clashes), 1);  // With itself.
  }
}

}  // namespace
}  // namespace cimc
