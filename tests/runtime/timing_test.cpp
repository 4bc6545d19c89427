#include "runtime/timing/timing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "machine/asm/assembly.h"
#include "runtime/timing/port.h"

namespace cimc {
namespace {

// sram-edge: DRAM moves 16 bytes a cycle in bursts of 32, with a latency of 80. The other ports
// move 256. An activation takes 8 cycles, a row's write 1, and there are 64 lanes.
constexpr std::string_view kTables = R"(
steady=true  # The image is on the chip already.
layer {epilogue {combine=add}}
layer {resample {y {taps=2} x {taps=2}} epilogue {bytes=2}}
sub {tile {in_channels=256 out_channels=128} rows=0..256 cols=0..128}
sub {tile {y {kernel=3 inputs=4 advance=2} x {kernel=3 inputs=4 advance=4 behind=2}}
     rows=0..16 cols=0..12}
debug {piece {} piece {layer=1}}
)";

struct Timed : Timing {
  TimeSpans spans;
};

Timed timed(const std::string& code, const std::string& settings = "", int segments = 1) {
  std::string text = "target=\"sram-edge\" " + settings + std::string(kTables);
  for (int i = 0; i < segments; ++i) text += "segment {code {" + code + "}}";
  TimeSpans spans;
  Timing timing = time_program(assemble(text, "a.s"), &spans);
  return {std::move(timing), std::move(spans)};
}

double end_of(const Timed& timing, std::string_view engine, size_t index = 0) {
  return timing.spans[0][find_engine(engine).value()].at(index).end;
}

int64_t dram_bytes(const std::string& fields) {
  return timed("fetch {fetch " + fields + "}").events.dram_feature_bytes;
}

TEST(Timing, LatencyDelaysCompletionButHoldsNeitherChannelNorEngine) {
  const Timed timing = timed("fetch {loop 2 {fetch channels=160}} feed0 {feed after fetch=1}");
  EXPECT_EQ(end_of(timing, "fetch", 1), 20);
  EXPECT_EQ(end_of(timing, "feed0"), 10 + 80 + 1);
  EXPECT_EQ(timing.cycles, 20 + 80);
}

TEST(Timing, EachContiguousRunIsRoundedUpToBursts) {
  EXPECT_EQ(dram_bytes("rows=2 cols=5 channels=3 src_col=3 src_row=15"), 32);
  EXPECT_EQ(dram_bytes("rows=2 cols=5 channels=3 src_col=3 src_row=16"), 2 * 32);
  EXPECT_EQ(dram_bytes("rows=2 cols=5 channels=3 src_col=4 src_row=20"), 10 * 32);
  EXPECT_EQ(dram_bytes("rows=4 channels=8 src_row=8"), 32);
  EXPECT_EQ(dram_bytes("channels=3 src_channel=2"), 3 * 32);
  EXPECT_EQ(timed("store {store cols=2 channels=33 src_col=33 dst_col=64}").events.dram_bytes(),
            128);
  EXPECT_EQ(timed("load {load bytes=33}").events.dram_weight_bytes, 64);
}

TEST(Timing, TransfersShareAPortEqually) {
  const Timed timing = timed("fetch {fetch channels=160} load {load bytes=480}");
  EXPECT_DOUBLE_EQ(end_of(timing, "fetch"), 160 / 8);
  EXPECT_DOUBLE_EQ(end_of(timing, "load"), (160 + 480) / 16);
}

TEST(Timing, ATransferThatIsHeldBackElsewhereLeavesItsShare) {
  // The fetch takes only 16 of the SRAM's 256.
  EXPECT_DOUBLE_EQ(end_of(timed("fetch {fetch channels=1600} feed0 {feed channels=2400}"), "feed0"),
                   10);
  // The SRAM grants the fetch 2 of its 4, so the load gets 14 of the DRAM's 16.
  const Timed timing =
      timed("fetch {fetch channels=320} feed0 {feed channels=320} load {load bytes=448}",
            "\"sram.bytes_per_cycle=4\"");
  EXPECT_DOUBLE_EQ(end_of(timing, "load"), 32);
  EXPECT_DOUBLE_EQ(end_of(timing, "fetch"), 160);
}

TEST(Timing, ALoadIsNoFasterThanTheFillPort) {
  EXPECT_EQ(timed("load {load bytes=64}", "\"weight_buffer.bytes_per_cycle=2\"").cycles, 32 + 80);
}

TEST(Timing, AWriteTakesItsRowsOrTheDrainingOfItsWeights) {
  const std::string three =
      "write0 {write rows=256} write1 {write rows=256} write2 {write rows=256}";
  EXPECT_EQ(timed("write0 {write rows=256}").cycles, 256);
  EXPECT_EQ(timed(three).cycles, 3 * 256 * 128 / 256);
  // Each of the 4 input columns meets 3 taps, and each of the 2 output rows has 3.
  const Events events = timed("write0 {write sub=1 rows=16}").events;
  EXPECT_EQ(events.weight_buffer_bytes, 4 * 3 * 2 * 3);
  EXPECT_EQ(events.cell_writes, 16 * 12);
}

TEST(Timing, AMacTakesOneActivationForEachTile) {
  const Timed timing = timed("array0 {mac sub=1 rows=5 cols=7}");
  constexpr int64_t kTiles = 3 * 3;  // 5 rows by twos; 7 columns and the 2 behind by fours.
  EXPECT_EQ(timing.cycles, kTiles * 8);
  EXPECT_EQ(timing.events.activations, kTiles);
  EXPECT_EQ(timing.events.cells, kTiles * 16 * 12);
  EXPECT_EQ(timing.events.local_bytes, kTiles * (16 + 12 * 8));
}

TEST(Timing, TheVectorUnitPaysForTapsAndPartialSums) {
  EXPECT_EQ(timed("vector0 {drain channels=65}").cycles, 2);
  EXPECT_EQ(timed("vector0 {reduce channels=64 kernel_rows=3 kernel_cols=3}").cycles, 9);
  EXPECT_EQ(timed("vector0 {sample layer=1 channels=64}").cycles, 4);
  EXPECT_EQ(timed("vector0 {drain channels=640 spill=1}", "\"sram.bytes_per_cycle=64\"").cycles,
            40);
  const Timed timing = timed("vector0 {drain channels=64 partials=2}");
  EXPECT_EQ(timing.cycles, 3);
  EXPECT_EQ(timing.events.sram_bytes, 64 * (1 + 2 * 4));
  EXPECT_EQ(timing.events.local_bytes, 64 * (4 + 1));
}

TEST(Timing, EveryInstructionTakesACycle) { EXPECT_EQ(timed("feed0 {loop 7 {feed}}").cycles, 7); }

TEST(Timing, SegmentsFollowEachOtherAndEventsGoToTheirLayers) {
  const Timed timing = timed("feed0 {feed channels=512  feed channels=256 piece=1}", "", 2);
  EXPECT_EQ(timing.cycles, 6);
  EXPECT_EQ(timing.spans[1][engine_id(Unit::kFeed)][0].start, 3);
  EXPECT_EQ(timing.layer_events[0].sram_bytes, 1024);
  EXPECT_EQ(timing.layer_events[1].sram_bytes, 512);
}

TEST(Timing, WaitsBeyondSixTakeACycleForEachSix) {
  std::string code = "feed0 {feed after";
  for (int waits = 1; waits <= 13; ++waits) {
    code += " fetch=0";
    EXPECT_EQ(timed(code + "}").cycles, waits <= 6 ? 1 : waits <= 12 ? 2 : 3);
  }
}

TEST(SharedPort, AgreesWithSharingFromScratchAtEveryEvent) {
  struct Flow {
    EngineId id;
    double left, demand, rate = 0;
  };
  std::mt19937 random(5);
  SharedPort port(100);
  std::vector<Flow> flows;
  double now = 0;
  for (EngineId id = 0; id < 3000;) {
    for (size_t more = random() % 3 + (flows.empty() ? 1 : 0); more > 0; --more, ++id) {
      flows.emplace_back(id, 1 + random() % 100000 / 7.0, 0.5 + random() % 300 / 10.0);
      port.add(now, id, flows.back().left, flows.back().demand);
    }
    Flow& changed = flows[random() % flows.size()];
    port.set_demand(now, changed.id, changed.demand = 0.5 + random() % 300 / 10.0);

    std::ranges::sort(flows, {}, &Flow::demand);
    double free = 100, soonest = kNever;
    for (size_t i = 0; i < flows.size(); ++i) {
      free -= flows[i].rate =
          std::min(flows[i].demand, free / static_cast<double>(flows.size() - i));
      soonest = std::min(soonest, flows[i].left / flows[i].rate);
    }
    ASSERT_NEAR(port.next_end(), now + soonest, 1e-5);
    now = port.next_end();
    std::vector<EngineId> ended;
    port.finish_next(ended);
    for (Flow& flow : flows) flow.left -= soonest * flow.rate;
    ASSERT_EQ(std::erase_if(flows, [](const Flow& flow) { return flow.left < 1e-7; }),
              ended.size());
  }
}

}  // namespace
}  // namespace cimc
