#include "runtime/verify/verifier.h"

#include <gmock/gmock.h>

#include <utility>

#include "machine/asm/assembly.h"
#include "refusal.h"
#include "runtime/schedule/order.h"

namespace cimc {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Edits = std::vector<std::pair<std::string, std::string>>;

// Two cores each make one of the two channels of a 1x1 convolution over four pixels.
constexpr std::string_view kConvolution = R"(
target="sram-edge" "cores.count=2" "sram.kib=1" "cores.local_kib=1" "cores.accumulators=64"
layer {input_zero=[0 0] epilogue {scale=[1 1]}}
sub {tile {in_channels=2} rows=0..2 cols=0..1}
weights=[1 2 3 4]
segment {
  dram_bytes=16
  input {edge {tensor {name="x" shape=[8]} view=[8] order=[0] extent {cols=4 channels=2}
               quantization {scale=[1 1]}}}
  output {edge {tensor {name="y" shape=[8]} view=[8] order=[0] extent {cols=4 channels=2}
                quantization {scale=[1 1]}} address=8}
  code {
    fetch { fetch channels=8 }
    load { load bytes=4 }
    feed0 { feed channels=8 after fetch=1 }
    feed1 { feed dst=16 channels=8 after fetch=1 }
    write0 { write rows=2 after load=1 }
    write1 { write src=2 rows=2 after load=1 }
    array0 { mac rows=1 cols=4 in_rows=1 in_cols=4 after feed0=1 write0=1 }
    array1 { mac src=16 rows=1 cols=4 in_rows=1 in_cols=4 after feed1=1 write1=1 }
    vector0 { drain dst=100 cols=4 dst_col=2 after array0=1 }
    vector1 { drain dst=101 cols=4 dst_col=2 channel=1 after array1=1 }
    store { store src=100 dst=8 channels=8 after vector0=1 vector1=1 }
  }
})";

Program edited(const Edits& edits) {
  std::string text(kConvolution);
  for (const auto& [from, to] : edits) text.replace(text.find(from), from.size(), to);
  return assemble(text, "a.s");
}

std::string verdict(const Program& program) {
  return refusal([&] { verify(program, "a.cim"); });
}

std::string verdict(const std::string& from, const std::string& to) {
  return verdict(edited({{from, to}}));
}

/// With more code at the ends of the engines' queues.
std::string verdict_with(const std::string& code, Edits edits = {}) {
  edits.emplace_back("store {", code + " store {");
  return verdict(edited(edits));
}

Edits programmed_once(const std::string& preloads) {
  return {{"\"sram.kib=1\"", "\"array.rewritable=false\""},
          {"weights=", preloads + " weights="},
          {"load bytes=4", ""},
          {"write rows=2 after load=1", ""},
          {"write src=2 rows=2 after load=1", ""},
          {"write0=1", ""},
          {"write1=1", ""}};
}

TEST(Verifier, AcceptsInterleavedChannelsWithNoOrderBetweenThem) {
  EXPECT_EQ(verdict(edited({})), "accepted");
}

TEST(Verifier, RefusesTheProgramWithAnyOneWaitRemoved) {
  const Program good = edited({});
  const auto& queues = std::get<Segment>(good.steps[0]).queues;
  int removed = 0;
  for (size_t engine = 0; engine < queues.size(); ++engine) {
    for (size_t i = 0; i < std::get<Instruction>(queues[engine][0]).waits.size(); ++i, ++removed) {
      Program bad = good;
      auto& waits = std::get<Instruction>(std::get<Segment>(bad.steps[0]).queues[engine][0]).waits;
      waits.erase(waits.begin() + static_cast<ptrdiff_t>(i));
      EXPECT_THAT(verdict(bad), HasSubstr("of " + engine_name(static_cast<EngineId>(engine))));
    }
  }
  EXPECT_EQ(removed, 12);
}

TEST(Verifier, ARaceNamesBothInstructionsAndTheAddress) {
  EXPECT_THAT(verdict("dst=101", "dst=104"),
              AllOf(HasSubstr("instruction 1 of vector1 (`drain dst=104"),
                    HasSubstr("writes address 104 of the SRAM, which instruction 1 of vector0"),
                    HasSubstr("no semaphore orders")));
}

TEST(Verifier, AnOverwriteMustWaitForEveryReaderIfOnlyThroughOthers) {
  EXPECT_THAT(verdict_with("fetch {fetch after feed0=1}"), HasSubstr("of feed1"));
  EXPECT_EQ(verdict_with("fetch {fetch after feed0=1 vector1=1}"), "accepted");
}

TEST(Verifier, AccumulatorsAreNotReusedBeforeTheyAreDrained) {
  EXPECT_THAT(verdict_with("array0 {mac rows=1 cols=1}"), HasSubstr("of the accumulators"));
  EXPECT_EQ(verdict_with("array0 {mac dst=4 rows=1 cols=1}"), "accepted");
}

TEST(Verifier, RefusesAddressesOutOfRange) {
  EXPECT_THAT(verdict("fetch channels", "fetch dst=1017 channels"),
              HasSubstr("writes 1017..1025 of the SRAM, past the end at 1024"));
  EXPECT_THAT(verdict("dst=8 ", "dst=9 "), HasSubstr("9..17 of DRAM"));
  EXPECT_THAT(verdict("dst=16", "dst=1020"), HasSubstr("of the local buffer, past"));
  EXPECT_THAT(verdict("mac rows=1", "mac dst=61 rows=1"), HasSubstr("of the accumulators, past"));
  EXPECT_THAT(verdict("load bytes=4", "load bytes=5"), HasSubstr("of the weights"));
  EXPECT_THAT(verdict("write rows", "write row=255 rows"), HasSubstr("array row is 255"));
  EXPECT_THAT(verdict("write rows", "write array=4 rows"), HasSubstr("no array 4"));
  EXPECT_THAT(verdict("fetch channels", "fetch src=-1 channels"), HasSubstr("src is -1"));
  EXPECT_THAT(verdict_with("feed0 {loop 200 {feed dst=64+8}}"), HasSubstr("instruction 122 of"));
}

TEST(Verifier, HugeNumbersDoNotWrapAround) {
  EXPECT_THAT(verdict_with("feed0 {feed rows=0x100000000 cols=0x100000000}"), HasSubstr("rows is"));
  EXPECT_THAT(verdict_with("feed0 {feed rows=0x40000000 cols=0x40000000 channels=16}"),
              HasSubstr("steps of work"));
  EXPECT_THAT(verdict_with("feed0 {loop 40000 {loop 40000 {feed}}}"), HasSubstr("the limits are"));
}

TEST(Verifier, RefusesADeadlockAndNamesItsCircle) {
  EXPECT_THAT(verdict("fetch channels=8", "fetch channels=8 after feed1=1"),
              AllOf(HasSubstr("deadlock"), HasSubstr("of fetch"), HasSubstr("of feed1")));
  EXPECT_THAT(verdict("load bytes=4", "load bytes=4 after load=1"), HasSubstr("deadlock"));
  EXPECT_THAT(verdict("vector1=1", "vector1=2"), HasSubstr("finish 2 instructions, but it has 1"));
}

TEST(Verifier, RefusesAReadOfWhatNothingWrote) {
  EXPECT_THAT(verdict("fetch channels=8", "fetch channels=7"),
              HasSubstr("reads address 7 of the SRAM, which nothing wrote"));
  EXPECT_THAT(verdict("load bytes=4", "load bytes=3"), HasSubstr("3 of the weight buffer"));
  EXPECT_THAT(verdict("dst=101 cols=4", "dst=101 cols=3"), HasSubstr("address 107 of the SRAM"));
  EXPECT_THAT(verdict("dst=8 channels=8", "dst=8 channels=7"),
              HasSubstr("nothing writes address 15 of DRAM, in the output \"y\""));
}

TEST(Verifier, RefusesAWriteThatOverlapsItself) {
  EXPECT_THAT(verdict("dst=100 cols=4 dst_col=2", "dst=100 cols=4"), HasSubstr("overlap"));
}

TEST(Verifier, AnArrayCannotComputeWhileAnyPartOfItIsWritten) {
  EXPECT_THAT(verdict_with("write0 {write row=9 rows=2}"), HasSubstr("array 0, which"));
  EXPECT_EQ(verdict_with("write0 {write array=1 rows=2}"), "accepted");
}

TEST(Verifier, AMacNeedsAllRowsOfItsSubOperator) {
  const auto writes = [](const std::string& more) {
    return verdict(edited({{"write rows=2 after load=1", "write rows=1 after load=1 " + more},
                           {"write0=1", "write0=3"}}));
  };
  EXPECT_EQ(writes("write first=1 rows=1  write col=1 rows=2"), "accepted");
  EXPECT_THAT(writes("write rows=1  write rows=1"), HasSubstr("row 1 of sub-operator 0 is not in"));
  EXPECT_THAT(writes("write first=1 rows=1  write row=1 rows=1"), HasSubstr("row 1 of"));
  EXPECT_EQ(writes("write row=1 rows=2  write first=1 rows=1"), "accepted");
  EXPECT_THAT(verdict("mac rows", "mac col=1 rows"), HasSubstr("row 0 of sub-operator 0"));
}

TEST(Verifier, ATargetThatIsProgrammedOnceHasPreloadsAndNoWrites) {
  const std::string both = "preload {} preload {core=1 src=2}";
  EXPECT_EQ(verdict(edited(programmed_once(both))), "accepted");
  EXPECT_THAT(verdict(edited(programmed_once("preload {}"))), HasSubstr("is not in array 0"));
  EXPECT_THAT(verdict(edited(programmed_once(both + " preload {seat {row=1}}"))),
              HasSubstr("preload 2 overlaps"));
  EXPECT_THAT(verdict(edited(programmed_once("preload {src=3}"))), HasSubstr("weights 3..5"));
  EXPECT_THAT(verdict_with("write0 {write rows=1}", programmed_once(both)), HasSubstr("once"));
  EXPECT_THAT(verdict_with("load {load}", programmed_once(both)), HasSubstr("no weight buffer"));
  EXPECT_THAT(verdict("weights=", both + " weights="), HasSubstr("starts with empty arrays"));
}

TEST(Verifier, RefusesInconsistentTables) {
  EXPECT_THAT(verdict("epilogue {", "epilogue {bias=[1] "), HasSubstr("layer 0: its epilogue"));
  EXPECT_THAT(verdict("epilogue {", "epilogue {low=[0 0] "), HasSubstr("low and high"));
  EXPECT_THAT(verdict("channel=1", "channel=2"), HasSubstr("needs 3 output channels"));
  EXPECT_THAT(verdict("input_zero=[0 0]", "input_zero=[0]"), HasSubstr("input channels 0..2"));
  EXPECT_THAT(verdict("rows=0..2", "rows=0..3"), HasSubstr("sub-operator 0: its rows 0..3"));
  EXPECT_THAT(verdict("tile {", "tile {y {advance=0} "), HasSubstr("step of the tile is 0"));
  EXPECT_THAT(verdict("order=[0]", "order=[1]"), HasSubstr("input 0: its order"));
  EXPECT_THAT(verdict("view=[8]", "view=[9]"), HasSubstr("differ in size"));
  EXPECT_THAT(verdict("weights=", "batch=2 weights="), HasSubstr("output 0: its addresses 8..24"));
  EXPECT_THAT(verdict("weights=", "weight_bytes=9 weights="), HasSubstr("weight_bytes is 9"));
  EXPECT_THAT(verdict("weights=", "debug {piece {layer=1}} weights="), HasSubstr("no layer 1"));
}

TEST(Verifier, WindowsAndTapsStayInsideTheirBlockAndTables) {
  const auto run = [](const std::string& reduction, const std::string& instruction) {
    return verdict_with("vector0 {" + instruction + " layer=1 dst=200 in_rows=1 in_cols=4}",
                        {{"sub {", "layer {input_zero=[0 0] " + reduction + "} sub {"}});
  };
  const std::string taps = "resample {y {index=[0] weight=[1]} x {index=[3 4] weight=[1 1]}}";
  EXPECT_EQ(run(taps, "sample"), "accepted");
  EXPECT_THAT(run(taps, "sample left=1"), HasSubstr("reads column 4, outside the block's 0..4"));
  EXPECT_THAT(run(taps, "sample top=1"), HasSubstr("no taps for row 1"));
  EXPECT_THAT(run(taps, "reduce"), HasSubstr("its layer resamples"));
  EXPECT_THAT(run("", "sample"), HasSubstr("does not resample"));
  const std::string pool = "pool {x {kernel=2} row_divisors=[1] col_divisors=[2]}";
  EXPECT_EQ(run(pool, "reduce kernel_cols=2"), "accepted");
  EXPECT_THAT(run(pool, "reduce kernel_cols=3"), HasSubstr("kernel_cols is 3"));
  EXPECT_THAT(run(pool, "reduce left=1"), HasSubstr("2 column divisors"));
  EXPECT_THAT(run(pool, "reduce channel=2"), HasSubstr("3 input channels"));
  EXPECT_THAT(run("", "reduce partials=1 partial=300"), HasSubstr("300 of the SRAM"));
  EXPECT_THAT(run("epilogue {combine=add}", "reduce operand=8"), HasSubstr("8 of the local"));
}

TEST(ExecutionOrder, FollowsThePiecesWhereTheWaitsAllow) {
  const Program program = assemble(R"(segment {code {
    fetch { fetch piece=0  fetch piece=2  fetch piece=3 }
    store { store piece=1  store piece=1 after fetch=2 } }})",
                                   "a.s");
  ExecutionOrder order(segments_of(program)[0]->queues, kDramEngines, Turns::kByPiece);
  std::vector<EngineId> engines;
  while (order.next()) engines.push_back(order.engine());
  EXPECT_THAT(engines, testing::ElementsAre(0, 2, 0, 2, 0));
}

}  // namespace
}  // namespace cimc
