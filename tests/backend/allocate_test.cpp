#include "backend/memory/allocate.h"

#include <gtest/gtest.h>

#include <random>

namespace cimc {
namespace {

Buffer buffer(int64_t size, Range layers) { return {.size = size, .layers = layers}; }
Range addresses(const Buffer& buffer) { return Range{0, buffer.size}.shifted(buffer.address); }

TEST(Allocate, AChainNeedsRoomForTwoMaps) {
  std::vector<Buffer> maps;
  for (int64_t layer = 0; layer < 8; ++layer) maps.push_back(buffer(100, {layer, layer + 2}));
  EXPECT_EQ(allocate(maps, Memory::kSram, 200), 200);
}

TEST(Allocate, BytesRestForALayerWhereThereIsRoom) {
  std::vector buffers{buffer(100, {0, 1}), buffer(100, {1, 2})};
  allocate(buffers, Memory::kSram, 200);
  EXPECT_FALSE(overlap(addresses(buffers[0]), addresses(buffers[1])));
}

TEST(Allocate, ASumTakesTheBytesOfItsResidual) {
  std::vector buffers{buffer(100, {0, 3}), buffer(100, {2, 4})};
  buffers[1].overwrites = 0;
  EXPECT_EQ(allocate(buffers, Memory::kSram, 100), 100);
  EXPECT_EQ(buffers[0].address, buffers[1].address);
}

TEST(Allocate, SaysHowFarItOverflows) {
  std::vector buffers{buffer(100, {0, 2}), buffer(60, {1, 3})};
  EXPECT_EQ(allocate(buffers, Memory::kSram, 128), 160);
}

TEST(Allocate, BuffersThatLiveAtOnceNeverShareAnAddress) {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  std::vector<Buffer> buffers;
  for (int i = 0; i < 100; ++i)
    buffers.push_back(buffer(up_to(1000), Range{0, up_to(6)}.shifted(up_to(40))));
  const int64_t end = allocate(buffers, Memory::kSram, 16'000);
  ASSERT_LE(end, 16'000);
  for (const Buffer& a : buffers) {
    EXPECT_TRUE((Range{0, end}.contains(addresses(a))));
    const auto clashes = [&](const Buffer& b) {
      return overlap(a.layers, b.layers) && overlap(addresses(a), addresses(b));
    };
    EXPECT_EQ(std::ranges::count_if(buffers, clashes), 1);  // With itself.
  }
}

}  // namespace
}  // namespace cimc
