#include "backend/place/placement.h"

#include <gtest/gtest.h>

#include <set>

#include "backend/place/array_packer.h"
#include "midend/shapes.h"

namespace cimc {
namespace {

/// On pcm-64, whose arrays have 256 x 256 cells.
std::vector<Placement> placements(const Graph& graph, int64_t cores, int64_t arrays) {
  const Target target = load_target(
      "pcm-64", {{fmt::format("cores.count={}", cores), fmt::format("cores.arrays={}", arrays)}});
  std::vector<LayerRef> layers;
  for (const Layer& layer : graph.layers) layers.push_back({&graph, &layer});
  return place(layers, {}, Estimator(target, Score(Objective::kLatency, {}, target), false));
}

Graph dense(int64_t inputs, int64_t outputs) {
  Shapes net;
  return net.finish(net.conv(net.input(4, 4, inputs), outputs, 1));
}

TEST(ArrayPacker, FillsAnArrayWithRectanglesThatTileIt) {
  ArrayPacker packer(load_target("pcm-64", {{"cores.arrays=1"}}));
  ASSERT_TRUE(packer.place(256, 128));
  const Seat second = packer.place(100, 128).value(), third = packer.place(156, 128).value();
  EXPECT_EQ(std::pair(second.row, second.col), std::pair(int64_t{0}, int64_t{128}));
  EXPECT_EQ(std::pair(third.row, third.col), std::pair(int64_t{100}, int64_t{128}));
  EXPECT_FALSE(packer.place(1, 1));
}

TEST(Placement, SpareArraysGoToTheLayerWithTheMostPixels) {
  Shapes net;
  const Graph graph =
      net.finish(net.conv(net.global_pool(net.conv(net.input(64, 64, 256), 256, 1)), 256, 1));
  const Placement fastest = placements(graph, 8, 1).back();
  EXPECT_GE(fastest.at(&graph.layers[0]).replication.copies, 6);
  EXPECT_EQ(fastest.at(&graph.layers[2]).replication.copies, 1);
}

TEST(Placement, FillsEveryArrayWhereWholeSlicesWouldLeaveGaps) {
  const Graph graph = dense(3 * 256, 4 * 256);
  EXPECT_FALSE(placements(graph, 3, 4).empty());
}

TEST(Placement, ALayerLargerThanACoreIsCutIntoShards) {
  const Graph graph = dense(4 * 256, 256);
  const Placement placement = placements(graph, 2, 2).front();
  std::set<std::pair<int64_t, int64_t>> arrays;
  for (const PlacedLayer::Shard& shard : placement.begin()->second.shards.at(0).at(0)) {
    for (const Seat& seat : shard.seats) arrays.emplace(shard.core, seat.array);
  }
  EXPECT_EQ(arrays.size(), 4);
}

TEST(Placement, ThereIsNoneForMoreWeightsThanCells) {
  EXPECT_TRUE(placements(dense(4 * 256 + 1, 256), 2, 2).empty());
}

}  // namespace
}  // namespace cimc
