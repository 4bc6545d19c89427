#include "backend/place/placement.h"

#include <gtest/gtest.h>

#include "backend/place/array_packer.h"
#include "midend/shapes.h"

namespace cimc {
namespace {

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
  const Network network{.steps = {net.finish(net.conv(
                            net.global_pool(net.conv(net.input(64, 64, 256), 256, 1)), 256, 1))}};
  const Placement placement =
      place(network, load_target("pcm-64", {{"cores.count=8", "cores.arrays=1"}}), {});
  const std::vector<Layer>& layers = std::get<Graph>(network.steps[0]).layers;
  EXPECT_EQ(placement.at(&layers[0]).spread.copies, 7);
  EXPECT_EQ(placement.at(&layers[2]).spread.copies, 1);
}

TEST(Placement, AFirstLayerOnPcmHasOneOutputPixelUnlessItsMapIsLarge) {
  const auto pixels = [](int64_t size) {
    Shapes net;
    const Network network{.steps = {net.finish(net.conv(net.input(size, size, 3), 16, 3))}};
    const Tile tile = place(network, load_target("pcm-64"), {}).begin()->second.mapping.tile;
    return tile.y.outputs() * tile.x.outputs();
  };
  EXPECT_EQ(pixels(64), 1);
  EXPECT_GT(pixels(128), 1);
}

TEST(Placement, FillsEveryArrayWhereWholeSlicesWouldLeaveGaps) {
  Shapes net;
  const Network network{.steps = {net.finish(net.conv(net.input(4, 4, 3 * 256), 4 * 256, 1))}};
  const Placement placement =
      place(network, load_target("pcm-64", {{"cores.count=3", "cores.arrays=4"}}), {});
  EXPECT_EQ(placement.begin()->second.spread.lane_size, 1);
}

TEST(Placement, ALayerLargerThanACoreIsCutIntoLanes) {
  Shapes net;
  const Network network{.steps = {net.finish(net.conv(net.input(4, 4, 1024), 256, 1))}};
  const Placement placement =
      place(network, load_target("pcm-64", {{"cores.count=2", "cores.arrays=2"}}), {});
  const auto& lanes = placement.begin()->second.lanes.at(0).at(0);
  ASSERT_EQ(lanes.size(), 2);
  EXPECT_NE(lanes[0].core, lanes[1].core);
}

}  // namespace
}  // namespace cimc
