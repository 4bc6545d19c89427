// The verifier's shortcuts against a check that looks at every byte of every pair of instructions.

#include <gtest/gtest.h>

#include <bitset>
#include <random>

#include "machine/asm/assembly.h"
#include "machine/isa/cursor.h"
#include "refusal.h"
#include "runtime/verify/footprint.h"
#include "runtime/verify/verifier.h"
#include "runtime/verify/written_set.h"

namespace cimc {
namespace {

constexpr int64_t kSize = 8192;
using Bytes = std::bitset<kSize>;

struct Pattern {
  int64_t begin, run;
  Footprint::Axis a, b, c;

  Footprint footprint() const { return {begin, run, {a, b, c}}; }
  Bytes bytes() const {
    Bytes set;
    for (int64_t i = 0; i < run * a.count * b.count * c.count; ++i) {
      set.set(begin + i % run + i / run % a.count * a.stride +
              i / run / a.count % b.count * b.stride + i / run / a.count / b.count * c.stride);
    }
    return set;
  }
};

class Races : public testing::Test {
 protected:
  int64_t below(int64_t end) { return static_cast<int64_t>(random_() % end); }

  Pattern any_pattern() {
    const auto axis = [&] {
      return Footprint::Axis{1 + below(4), below(2) ? 8 << below(3) : below(40)};
    };
    return {below(100), 1 + below(6), axis(), axis(), axis()};
  }

  /// A box of a tensor with 16 columns of 8 channels, near the edge of one of the verifier's pages.
  Pattern any_box() {
    return {1800 + below(2) * 2048 + below(400),
            1 + below(4),
            {1 + below(8), 8},
            {1 + below(3), 128},
            {}};
  }

  /// Work that races with nothing, and lasts long enough for the verifier to forget some past.
  Loop padding(EngineId engine) {
    Instruction one{Feed{}, {{engine_id(Unit::kFetch), 1}}};
    if (unit_of(engine) == Unit::kVector) one.operation = Drain{{.dst = engine}};
    return {1 + below(2000), {one}};
  }

 private:
  std::mt19937_64 random_{7};
};

TEST_F(Races, FootprintsMeetExactlyWhereTheirBytesDo) {
  int met = 0;
  for (int i = 0; i < 5000; ++i) {
    const Pattern a = any_pattern(), b = any_pattern();
    const Bytes both = a.bytes() & b.bytes();
    const auto address = common_address(a.footprint(), b.footprint());
    ASSERT_EQ(address.has_value(), both.any()) << i;
    ASSERT_TRUE(!address || both[*address]) << i;
    met += address ? 1 : 0;
  }
  EXPECT_GT(met, 1000);
  EXPECT_LT(met, 4000);
}

TEST_F(Races, TheWrittenSetAgreesWithItsBytes) {
  for (int round = 0; round < 50; ++round) {
    WrittenSet set(kSize);
    Bytes written;
    for (int i = 0; i < 40; ++i) {
      const Pattern write = below(9) ? any_pattern() : Pattern{below(99), 1 + below(5000)};
      set.add(write.footprint());
      written |= write.bytes();
      if (const Pattern lost{below(5000), 1 + below(300)}; below(4) == 0) {
        set.remove(lost.footprint().hull());
        written &= ~lost.bytes();
      }
      const Pattern read = below(9) ? any_pattern() : Pattern{below(99), 1 + below(5000)};
      const Bytes missing = read.bytes() & ~written;
      const auto address = set.find_unwritten(read.footprint());
      ASSERT_EQ(address.has_value(), missing.any());
      ASSERT_TRUE(!address || missing[*address]);
    }
  }
}

TEST_F(Races, TheVerifierRefusesExactlyTheProgramsThatHaveOne) {
  struct Step {
    EngineId engine;
    int64_t count;
    bool writes;
    Bytes bytes;
    std::bitset<32> after;
  };
  const Program start = assemble(R"(target="sram-edge" "sram.kib=8"  layer {}
      segment {dram_bytes=1 constant {bytes=[0]} code {fetch {fetch channels=8192 src_channel=0}}})",
                                 "a.s");
  int refused = 0;
  for (int round = 0; round < 400; ++round) {
    Program program = start;
    std::vector<Queue>& queues = std::get<Segment>(program.steps[0]).queues;
    std::vector<Step> steps;
    bool race = false;
    while (steps.size() < 20) {
      const Pattern box = any_box();
      Step step{.writes = below(3) == 0, .bytes = box.bytes()};
      step.engine = engine_id(step.writes ? Unit::kVector : Unit::kFeed, below(3));
      if (round % 4 == 0 && below(2) == 0) queues[step.engine].push_back(padding(step.engine));
      step.count = run_length(queues[step.engine]) + 1;
      Instruction instruction{Feed{{.src = box.begin,
                                    .src_row = 128,
                                    .src_col = 8,
                                    .dst_row = 128,
                                    .dst_col = 8,
                                    .rows = box.b.count,
                                    .cols = box.a.count,
                                    .channels = box.run}},
                              {{engine_id(Unit::kFetch), 1}}};
      if (step.writes) {
        instruction.operation = Drain{{.rows = box.b.count,
                                       .cols = box.a.count,
                                       .channels = box.run,
                                       .dst = box.begin,
                                       .dst_row = 128,
                                       .dst_col = 8}};
      }
      for (size_t i = 0; i < steps.size(); ++i) {
        const bool waits = below(2) == 0;
        if (waits) instruction.waits.emplace_back(steps[i].engine, steps[i].count);
        if (waits || steps[i].engine == step.engine) step.after |= auto(steps[i].after).set(i);
      }
      for (size_t i = 0; i < steps.size(); ++i) {
        race |= !step.after[i] && (step.writes || steps[i].writes) &&
                (step.bytes & steps[i].bytes).any();
      }
      queues[step.engine].emplace_back(instruction);
      steps.push_back(step);
    }
    const std::string verdict = refusal([&] { verify(program, "a.cim"); });
    ASSERT_TRUE(verdict.contains(race ? "no semaphore" : "accepted"))
        << verdict << disassemble(program);
    refused += race ? 1 : 0;
  }
  EXPECT_GT(refused, 40);
  EXPECT_LT(refused, 360);
}

}  // namespace
}  // namespace cimc
