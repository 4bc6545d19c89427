#include <gmock/gmock.h>

#include "backend/loops/dependences.h"
#include "backend/loops/derive_waits.h"
#include "backend/loops/encode.h"
#include "backend/loops/nest_writer.h"

namespace cimc {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

constexpr EngineId kFetch = engine_id(Unit::kFetch), kFeed = engine_id(Unit::kFeed);
constexpr EngineId kVector0 = engine_id(Unit::kVector, 0), kVector1 = engine_id(Unit::kVector, 1);

/// Writes fetches to, and feeds from, a ring of 20 bytes.
class Loops : public testing::Test {
 protected:
  void fetch(int64_t offset, int64_t bytes = 10) {
    nest.add(0, Fetch{{.dst = offset, .channels = bytes}},
             {{Role::kDestination, ring, {offset, offset + bytes}}});
  }
  void feed(int64_t offset) {
    nest.add(0, Feed{{.src = offset, .channels = 10}},
             {{Role::kSource, ring, {offset, offset + 10}}});
  }
  std::string text() {
    program.nest = std::move(nest).take();
    return to_string(program);
  }
  std::vector<Queue> queues() {
    program.nest = std::move(nest).take();
    return encode(derive_waits(program, 1), program.buffers);
  }

  LoopProgram program;
  BufferId ring = program.add({.name = "ring", .size = 20, .wraps = true, .address = 100});
  NestWriter nest;
};

/// For each instruction that a queue runs, the count that it waits for, or 0. Loops do not nest.
std::vector<int64_t> awaited(const Queue& queue) {
  std::vector<int64_t> counts;
  const auto add = [&](const Statement& statement, int64_t round) {
    const auto& instruction = std::get<Instruction>(statement);
    int64_t count = instruction.waits.empty() ? 0 : instruction.waits[0].count;
    for (const Step& step : instruction.steps)
      count += step.number == kFirstWaitNumber ? round * step.by : 0;
    counts.push_back(std::max<int64_t>(count, 0));
  };
  for (const Statement& statement : queue) {
    const auto* loop = std::get_if<Loop>(&statement);
    if (loop == nullptr) add(statement, 0);
    for (int64_t round = 0; loop != nullptr && round < loop->count; ++round) {
      for (const Statement& inner : loop->body) add(inner, round);
    }
  }
  return counts;
}

using NestWriting = Loops;

TEST_F(NestWriting, RoundsThatStepEvenlyBecomeOneLoop) {
  nest.repeat(1000, [&](int64_t i) { fetch(10 * i); });
  EXPECT_EQ(text(), "loop 1000\n  fetch fetch dst=ring[0:10]+10@0\n");
}

TEST_F(NestWriting, LoopsNestAndEachHasItsOwnStep) {
  nest.repeat(3, [&](int64_t i) { nest.repeat(4, [&](int64_t j) { fetch(100 * i + 10 * j); }); });
  EXPECT_EQ(text(), "loop 3\n  loop 4\n    fetch fetch dst=ring[0:10]+10@0+100@1\n");
}

TEST_F(NestWriting, RoundsAtTheEdgesStandOutsideTheLoop) {
  nest.repeat(9, [&](int64_t i) { fetch(10 * i, i == 0 || i == 8 ? 5 : 10); });
  EXPECT_EQ(text(), R"(fetch fetch dst=ring[0:5]
loop 7
  fetch fetch dst=ring[10:20]+10@0
fetch fetch dst=ring[80:85]
)");
}

TEST_F(NestWriting, EmptyRoundsLeaveNoLoop) {
  nest.repeat(9, [&](int64_t i) {
    if (i == 4) fetch(0);
  });
  EXPECT_EQ(text(), "fetch fetch dst=ring[0:10]\n");
}

using DerivedWaits = Loops;

TEST_F(DerivedWaits, ARingOfTwoSlotsIsADoubleBuffer) {
  nest.repeat(6, [&](int64_t i) {
    fetch(10 * i);
    feed(10 * i);
  });
  const std::vector<Queue> code = queues();
  EXPECT_THAT(awaited(code[kFeed]), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(awaited(code[kFetch]), ElementsAre(0, 0, 1, 2, 3, 4));
  EXPECT_EQ(code[kFeed].size(), 1);
}

TEST_F(DerivedWaits, AnEngineDoesNotWaitTwiceForTheSameThing) {
  fetch(0);
  feed(0);
  feed(0);
  EXPECT_THAT(awaited(queues()[kFeed]), ElementsAre(1, 0));
}

TEST_F(DerivedWaits, ASpanThatWrapsMeetsBothEndsOfItsRing) {
  fetch(10);
  fetch(20, 5);
  feed(15);
  EXPECT_THAT(awaited(queues()[kFeed]), ElementsAre(2));
}

using Encoding = Loops;

TEST_F(Encoding, OnlyAnAddressThatGoesRoundItsBufferGetsARing) {
  feed(30);
  nest.repeat(3, [&](int64_t i) { feed(10 * i); });
  const Queue code = queues()[kFeed];
  const auto& alone = std::get<Instruction>(code[0]);
  EXPECT_EQ(std::get<Feed>(alone.operation).src, 110);
  EXPECT_THAT(alone.rings, IsEmpty());
  EXPECT_EQ(std::get<Instruction>(std::get<Loop>(code[1]).body[0]).rings.at(0).addresses,
            (Range{100, 120}));
}

class Dependences : public testing::Test {
 protected:
  std::vector<Wait> read(Range addresses, Wait access) {
    std::vector<Wait> needs;
    tracker_.read(addresses, access, needs);
    return needs;
  }
  std::vector<Wait> write(Range addresses, Wait access, int64_t tag = DependenceTracker::kNoTag) {
    std::vector<Wait> needs;
    tracker_.write(addresses, access, tag, needs);
    return needs;
  }

 private:
  DependenceTracker tracker_;
};

TEST_F(Dependences, AReaderFollowsOnlyTheWritersOfItsOwnBytes) {
  write({0, 8}, {kVector0, 1});
  write({8, 16}, {kVector1, 1});
  EXPECT_THAT(read({8, 16}, {kFeed, 1}), ElementsAre(Wait{kVector1, 1}));
  EXPECT_THAT(read({16, 32}, {kFeed, 2}), IsEmpty());
}

TEST_F(Dependences, ReusingEitherEndOfABlockFollowsItsLastReader) {
  write({0, 64}, {kFetch, 1});
  read({0, 64}, {kFeed, 1});
  read({0, 64}, {kFeed, 2});
  EXPECT_THAT(write({0, 1}, {kVector0, 1}), ElementsAre(Wait{kFeed, 2}));
  EXPECT_THAT(write({63, 80}, {kVector1, 1}), ElementsAre(Wait{kFeed, 2}));
}

TEST_F(Dependences, AWriteThatNobodyReadIsFollowedItself) {
  write({0, 64}, {kFetch, 1});
  EXPECT_THAT(write({32, 96}, {kVector0, 1}), ElementsAre(Wait{kFetch, 1}));
}

TEST_F(Dependences, WritesWithOneTagFollowWhatCameBeforeAndNotEachOther) {
  write({0, 64}, {kFetch, 1});
  EXPECT_THAT(write({0, 64}, {kVector0, 1}, 7), ElementsAre(Wait{kFetch, 1}));
  EXPECT_THAT(write({0, 64}, {kVector1, 1}, 7), ElementsAre(Wait{kFetch, 1}));
  EXPECT_THAT(read({0, 1}, {kFeed, 1}), UnorderedElementsAre(Wait{kVector0, 1}, Wait{kVector1, 1}));
}

}  // namespace
}  // namespace cimc
