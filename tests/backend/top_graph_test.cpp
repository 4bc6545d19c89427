#include "backend/emit/top_graph.h"

#include <gmock/gmock.h>

namespace cimc {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;

constexpr EngineId kVector0 = engine_id(Unit::kVector, 0), kVector1 = engine_id(Unit::kVector, 1);
constexpr EngineId kFeed = engine_id(Unit::kFeed), kFetch = engine_id(Unit::kFetch);

TEST(TopGraph, AReaderWaitsOnlyForTheWritersOfItsOwnChannels) {
  TopGraph graph(2);
  const DataId row = graph.claim(Memory::kSram, 0, {0, 64});
  graph.add(kVector0, Drain{}, {}, {{{row, {0, 1}, {0, 4}, {0, 8}}}});
  graph.add(kVector1, Drain{}, {}, {{{row, {0, 1}, {0, 4}, {8, 16}}}});
  graph.add(kFeed, Feed{}, {{{row, {0, 1}, {0, 4}, {8, 16}}}}, {});
  graph.add(kFeed, Feed{}, {{{row}}}, {});
  const std::vector<Queue> queues = std::move(graph).queues();
  EXPECT_THAT(std::get<Instruction>(queues[kVector1][0]).waits, IsEmpty());
  EXPECT_THAT(std::get<Instruction>(queues[kFeed][0]).waits, ElementsAre(FieldsAre(kVector1, 1)));
  EXPECT_THAT(std::get<Instruction>(queues[kFeed][1]).waits, ElementsAre(FieldsAre(kVector0, 1)));
}

TEST(TopGraph, ReusingEitherEndOfABlockWaitsForItsLastReader) {
  TopGraph graph(2);
  const DataId old = graph.claim(Memory::kSram, 0, {0, 64});
  graph.add(kFetch, Fetch{}, {}, {{{old}}});
  graph.add(kFeed, Feed{}, {{{old}}}, {});
  graph.add(kFeed, Feed{}, {{{old}}}, {});
  graph.add(kVector0, Drain{}, {}, {{{graph.claim(Memory::kSram, 0, {16, 32})}}});
  graph.add(kVector1, Drain{}, {}, {{{graph.claim(Memory::kSram, 0, {63, 80})}}});
  const std::vector<Queue> queues = std::move(graph).queues();
  for (const EngineId engine : {kVector0, kVector1}) {
    EXPECT_THAT(std::get<Instruction>(queues[engine][0]).waits,
                ElementsAre(FieldsAre(kFetch, 1), FieldsAre(kFeed, 2)));
  }
}

TEST(RingAllocator, ABlockOfUpToHalfOfItNeverTakesThePlaceOfTheOneBefore) {
  RingAllocator ring({0, 100});
  Range last = ring.take(20);
  for (const int64_t size : {45, 45, 50, 40, 40, 48}) {
    const Range next = ring.take(size);
    EXPECT_FALSE(overlap(next, std::exchange(last, next))) << size;
  }
}

}  // namespace
}  // namespace cimc
