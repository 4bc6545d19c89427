// Nested loops, rings and the prologue, from the verifier to the values.

#include <gmock/gmock.h>

#include <numeric>

#include "machine/asm/assembly.h"
#include "refusal.h"
#include "runtime/sequence.h"

namespace cimc::simulation {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Edits = std::vector<std::pair<std::string, std::string>>;

// 24 rows of two channels pass, two at a time, through rings of five rows. Each pair is multiplied
// by a matrix that the prologue left in the weight buffer, across the end of a ring.
constexpr std::string_view kStream = R"(
target="sram-edge" "cores.count=1" "sram.kib=1"
steady=true
output {name="y" type=uint8 shape=[48]}
layer {input_zero=[0 0]}
sub {tile {in_channels=2 out_channels=2} rows=0..2 cols=0..2}
weights=[1 2  0 1]
prologue { load { load dst=13%8..16 bytes=4 } }
segment {
  dram_bytes=96
  input {edge {tensor {name="x" type=uint8 shape=[48]} view=[48] order=[0] extent {cols=48}
               quantization {scale=[1]}}}
  output {edge {tensor {name="y" type=uint8 shape=[48]} view=[48] order=[0] extent {cols=48}
                quantization {scale=[1]}} address=48}
  code {
    fetch { loop 3 { loop 4 {
      fetch src=0+16i+4j dst=0+16i+4j%0..10 rows=2 channels=2 src_row=2 dst_row=2
            after feed0=-1+4i+1j } } }
    write0 { write src=13%8..16 rows=2 }
    feed0 { loop 12 {
      feed src=0+4%0..10 dst=0+4%0..8 rows=2 channels=2 src_row=2 dst_row=2
           after fetch=1+1 array0=-1+1 } }
    array0 { loop 12 {
      mac src=0+4%0..8 dst=0+4%0..8 rows=2 cols=1 in_rows=2 in_cols=1
          after feed0=1+1 write0=1 vector0=-1+1 } }
    vector0 { loop 12 {
      drain src=0+4%0..8 dst=20+4%20..30 rows=2 channels=2 dst_row=2 top=0+1 row_step=12
            after array0=1+1 store=-1+1 } }
    store { loop 12 {
      store src=20+4%20..30 dst=48+4 rows=2 channels=2 src_row=2 dst_row=2 after vector0=1+1 } }
  }
}
debug {layer {output {rows=24 channels=2}}})";

Program edited(const Edits& edits) {
  std::string text(kStream);
  for (const auto& [from, to] : edits) text.replace(text.find(from), from.size(), to);
  return assemble(text, "a.s");
}

std::string verdict(const Edits& edits) {
  return refusal([&] { verify(edited(edits), "a.cim"); });
}

std::vector<SampleResult> results_of(const Program& program, const SimulatorOptions& options) {
  verify(program, "a.cim");
  Bytes input(48);
  std::iota(input.begin(), input.end(), 0);
  ByteSamples samples({input, input, input});
  std::vector<SampleResult> results;
  Simulator(program, options).run(samples, [&](SampleResult r) {
    results.push_back(std::move(r));
  });
  return results;
}

Bytes products() {
  Bytes want;
  for (int x = 0; x < 48; x += 2) want.insert(want.end(), {uint8_t(x), uint8_t(2 * x + x + 1)});
  return want;
}

TEST(Loops, RowsAndWeightsGoRoundTheirRings) {
  const Program through_file = decode_program(encode_program(edited({})), "a.cim");
  EXPECT_EQ(bytes_of(results_of(through_file, {}).at(0).outputs.at("y")), products());
}

TEST(Loops, AProgramThatIsDecodedForEachRunGivesTheSame) {
  for (const SampleResult& result : results_of(edited({}), {.most_kept_instructions = 0})) {
    EXPECT_EQ(bytes_of(result.outputs.at("y")), products());
  }
}

TEST(Loops, AWatchedLayersRowsLieARowStepApart) {
  const Bytes got = bytes_of(results_of(edited({}), {.watched_layers = {0}}).at(0).layers.at(0));
  for (int row = 0; row < 24; ++row) {
    EXPECT_EQ(got[2 * (row / 2 + row % 2 * 12)], products()[2 * row]);
  }
}

TEST(Loops, ARaceThroughTheEndOfARingIsFound) {
  EXPECT_THAT(verdict({{"feed0=-1+4i", "feed0=-2+4i"}}),
              AllOf(HasSubstr("instruction 3 of fetch"), HasSubstr("address 0 of the SRAM"),
                    HasSubstr("no semaphore")));
}

TEST(Loops, RingsHoldTheirAccesses) {
  EXPECT_THAT(verdict({{"4j%0..10", "4j%0..11"}}), HasSubstr("straddles"));
  EXPECT_THAT(verdict({{"%20..30 rows=2", "%20..22 rows=2"}}), HasSubstr("and overlap"));
  EXPECT_THAT(verdict({{"%20..30 dst=48+4 rows=2", "%20..22 dst=48+4 rows=3"}}),
              HasSubstr("round twice"));
  EXPECT_THAT(verdict({{"dst=13%8..16", "dst=13%12..15"}}), HasSubstr("more than their ring"));
  EXPECT_THAT(verdict({{"dst=13%8..16", "dst=16%8..16"}}), HasSubstr("starts outside its ring"));
}

TEST(Loops, StepsMayNotTakeANumberOutOfItsRange) {
  EXPECT_THAT(verdict({{"src=0+16i", "src=20-16i"}}), HasSubstr("take src to -12"));
}

TEST(Prologue, WhatASegmentOverwritesIsNotThereAtTheStart) {
  const auto with = [](const std::string& code) {
    return verdict({{"store {", code + " store {"}});
  };
  EXPECT_EQ(with("load {load dst=9 bytes=4}"), "accepted");
  EXPECT_THAT(with("load {load dst=8 bytes=1 after store=12}"),
              HasSubstr("address 8 of the weight buffer, which nothing wrote"));
}

TEST(Prologue, MayFillTheArrays) {
  Edits edits{{"write0 { write src=13%8..16 rows=2 }", ""},
              {"write0=1", ""},
              {"prologue {", "prologue { write0 { write src=13%8..16 rows=2 after load=1 }"}};
  EXPECT_EQ(bytes_of(results_of(edited(edits), {}).at(2).outputs.at("y")), products());
  edits.emplace_back("debug", "segment {code {write0 {write src=13 row=1 rows=1}}} debug");
  EXPECT_THAT(verdict(edits), AllOf(HasSubstr("segment 0"), HasSubstr("row 1 of sub-operator 0")));
}

TEST(Prologue, OnlyLoadsAndWritesInASteadyProgram) {
  EXPECT_THAT(verdict({{"steady=true", ""}}), HasSubstr("only a steady program"));
  EXPECT_THAT(verdict({{"prologue {", "prologue { feed0 {feed}"}}), HasSubstr("code for feed0"));
}

/// Two engines pass a byte back and forth for long, so that the verifier forgets most of the past.
std::string after_long_run(const std::string& first, const std::string& last) {
  return refusal([&] {
    verify(assemble(R"(segment {dram_bytes=2 constant {bytes=[0 0]} code {)" + first + R"(
        fetch { loop 50000 { fetch after feed0=0+1 } }
        feed0 { loop 50000 { feed after fetch=1+1 } })" +
                        last + "}}",
                    "a.s"),
           "a.cim");
  });
}

TEST(LongRuns, AnOldAccessThatNothingOrdersStillRaces) {
  EXPECT_EQ(after_long_run("", "store {store dst=1 after fetch=50000}"), "accepted");
  EXPECT_THAT(after_long_run("fetch {fetch dst=9} store {store src=9 dst=1 after fetch=1}",
                             "fetch {fetch dst=9 after feed0=50000}"),
              HasSubstr("no semaphore"));
}

TEST(LongRuns, AWaitOrdersJustWhatItsCountImplies) {
  const auto reading_after = [](const std::string& count) {
    return after_long_run("", "feed1 { feed dst=1 after feed0=" + count + " }");
  };
  EXPECT_EQ(reading_after("50000"), "accepted");
  EXPECT_THAT(reading_after("49999"), HasSubstr("no semaphore"));
}

}  // namespace
}  // namespace cimc::simulation
