#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>

#include "machine/asm/assembly.h"
#include "machine/image/image.h"
#include "runtime/timing/timing.h"

namespace cimc {
namespace {

// One core with 4 KiB of control memory: 16 pages. DRAM moves 16 bytes a cycle in bursts of 32,
// with a latency of 80.
Program program_of(const std::string& code, const std::string& more = "") {
  return assemble(R"(target="sram-edge" "cores.count=1" "cores.control_kib=4" "dram.burst_bytes=32"
                            "dram.bytes_per_cycle=16" "dram.latency_cycles=80" )" +
                      more + " segment {code {" + code + "}}",
                  "a.s");
}

/// Each takes `cycles`, and one word that no call can share.
std::string feeds(int count, int cycles = 1) {
  static std::mt19937 random;
  std::string code;
  for (int i = 0; i < count; ++i) {
    code += fmt::format("feed src={} channels={} ", random() % 64, 256 * cycles);
  }
  return code;
}

int64_t image_bytes(const Program& program) {
  return round_up(build_image(program).prologue.directory.begin * kWordBytes, 32);
}

int64_t fetched(const Program& program) { return time_program(program).events.dram_program_bytes; }

TEST(ImageFetch, NoInstructionStartsBeforeItsWordsHaveCome) {
  const Program program = program_of("feed0 {feed}");
  EXPECT_EQ(fetched(program), image_bytes(program));
  EXPECT_EQ(time_program(program).cycles, image_bytes(program) / 16 + 80 + 1);
}

TEST(ImageFetch, RunsAheadOfUse) {
  const Program program = program_of("feed0 {" + feeds(5000, 4) + "}");
  EXPECT_EQ(fetched(program), image_bytes(program));
  EXPECT_EQ(time_program(program).cycles, 256 / 16 + 80 + 5000 * 4);
}

TEST(ImageFetch, ALoopThatDoesNotFitIsFetchedInEachRound) {
  const auto rounds_fetched = [](int length) {
    const Program program = program_of("feed0 {loop 10 {" + feeds(length) + "}}");
    return static_cast<double>(fetched(program)) / static_cast<double>(image_bytes(program));
  };
  EXPECT_EQ(rounds_fetched(1000), 1);
  EXPECT_NEAR(rounds_fetched(1100), 10, 0.1);
}

TEST(ImageFetch, APageIsNotReplacedBeforeItsInstructionsHaveRun) {
  // The first instruction is slow. Only 16 pages can come meanwhile.
  const Program program =
      program_of("feed0 {" + feeds(1, 10000) + feeds(6400) + "}", R"("dram.bytes_per_cycle=1")");
  EXPECT_GT(time_program(program).cycles, 10000 + image_bytes(program) - 4096);
}

TEST(ImageFetch, FarAheadItLeavesTheChannelToTheInputs) {
  const Program program =
      program_of("fetch {fetch channels=160000} feed0 {feed after fetch=1 " + feeds(20000) + "}",
                 R"("cores.control_kib=128")");
  TimeSpans spans;
  time_program(program, &spans);
  EXPECT_LT(spans[0][0][0].end, (160000 + 4096 + 512) / 16 + 80);
}

TEST(ImageFetch, AnInstructionNeedsOnlyItsOwnChannelsOfATable) {
  Program program = program_of("vector0 {loop 100 {drain channels=64 channel=0+64}}", "layer {}");
  program.layers[0].epilogue.bias.resize(6400);
  EXPECT_LE(fetched(program), image_bytes(program) + 256);
  EXPECT_GE(fetched(program), 4 * 6400);
}

TEST(ImageFetch, OnlyASampleReadsTaps) {
  const auto words_read = [](const std::string& instruction) {
    const Program program = program_of("vector0 {" + instruction + "}",
                                       "steady=true layer {resample {y {index=[0 1 2]}}}");
    return (time_program(program).events.control_bytes - code_bytes(program)) / 4;
  };
  EXPECT_EQ(words_read("sample rows=2"), words_read("drain rows=2") + 2);
}

TEST(ImageFetch, ATableLargerThanTheMemoryStreamsThroughForEachInstruction) {
  Program program = program_of("vector0 {loop 3 {drain}}", "layer {}");
  program.layers[0].epilogue.table.resize(10000);
  EXPECT_NEAR(fetched(program), 3 * 40000, 3 * 4096);
}

TEST(ImageFetch, InASteadyProgramWhatFitsStaysAndLoopsFirst) {
  EXPECT_EQ(fetched(program_of("feed0 {" + feeds(900) + "}", "steady=true")), 0);
  EXPECT_EQ(fetched(program_of("feed0 {" + feeds(900) + "}", R"("array.rewritable=false")")), 0);
  const Program large =
      program_of("feed0 {" + feeds(2000) + "loop 50 {" + feeds(700) + "}}", "steady=true");
  EXPECT_NEAR(fetched(large), image_bytes(large) - 14 * 256, 256);
}

TEST(ImageFetch, ACallNeedsThePagesThatItLeadsTo) {
  const std::string shared = feeds(640), between = feeds(2000);
  const Program program = program_of("feed0 {" + shared + between + shared + "}");
  EXPECT_LT(image_bytes(program), 4 * 2640 + 128);
  EXPECT_NEAR(fetched(program), image_bytes(program) + 4 * 640, 512);
}

TEST(ImageFetch, WordsAreCountedWheneverTheyAreRead) {
  // The loop's start is read once; the feed and the loop's end in each round.
  const Program program = program_of("feed0 {loop 100 {feed}}", "steady=true");
  EXPECT_EQ(time_program(program).events.control_bytes, 4 * (1 + 100 * 2));
}

}  // namespace
}  // namespace cimc
