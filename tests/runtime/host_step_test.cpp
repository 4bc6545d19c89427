#include <fmt/format.h>
#include <gmock/gmock.h>
#include <onnx/defs/parser.h>

#include "refusal.h"
#include "runtime/sequence.h"

namespace cimc::simulation {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

/// From a graph in ONNX's text form.
HostStep host_step(std::string_view graph) {
  const std::string text = fmt::format(R"(<ir_version: 9, opset_import: ["": 18]> g {})", graph);
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, text.c_str());
  EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
  return {model.SerializeAsString()};
}

/// Two segments that each copy two bytes a sample, "x" to "a" and "b" to "y", around `step`.
Sequence between_copies(const HostStep& step, int64_t batch = 1) {
  Sequence sequence(load_target("sram-edge"), 2 * batch);
  Program& program = sequence.program;
  program.batch = batch;
  sequence.finish({0, 2 * batch});
  Segment first = std::get<Segment>(program.steps[0]), last = first;
  first.outputs[0].edge.tensor.name = "a";
  last.inputs[0].edge.tensor.name = "b";
  program.steps = {first, step, last};
  verify(program, "the test's program");
  return sequence;
}

std::string refusal_of(const HostStep& step) {
  return refusal([&] { simulate(between_copies(step), {{1, 2}}); });
}

TEST(HostStep, ReadsEarlierTensorsAndFeedsTheNextSegmentWhateverTheBatch) {
  const HostStep product = host_step("(uint8[2] a, uint8[2] x) => (uint8[2] b) { b = Mul(a, x) }");
  std::vector<Bytes> inputs, squares;
  for (uint8_t i = 0; i < 14; ++i) {
    inputs.push_back({i, uint8_t(i + 1)});
    squares.push_back({uint8_t(i * i), uint8_t((i + 1) * (i + 1))});
  }
  for (const int64_t batch : {1, 3}) {
    EXPECT_EQ(simulate(between_copies(product, batch), inputs), squares) << batch;
  }
}

TEST(HostStep, MayMakeAnOutputOfTheProgram) {
  Sequence sequence = between_copies(host_step("(uint8[2] a) => (uint8[2] y) { y = Add(a, a) }"));
  sequence.program.steps.pop_back();
  verify(sequence.program, "the test's program");
  EXPECT_EQ(simulate(sequence, {{3, 4}}), (std::vector<Bytes>{{6, 8}}));
}

TEST(HostStep, IsRefusedWhenItsModelIsDamaged) {
  EXPECT_THAT(refusal_of({"no model"}), StartsWith("a host step: ONNX Runtime cannot load it"));
}

TEST(HostStep, IsRefusedWhenItDoesNotLinkUpWithItsNeighbours) {
  EXPECT_THAT(refusal_of(host_step("(uint8[2] q) => (uint8[2] b) { b = Identity(q) }")),
              HasSubstr("input 'q' is missing"));
  EXPECT_THAT(refusal_of(host_step("(uint8[3] a) => (uint8[3] b) { b = Identity(a) }")),
              StartsWith("a host step: ONNX Runtime cannot run it"));
  EXPECT_THAT(refusal_of(host_step("(uint8[2] a) => (uint8[2] q) { q = Identity(a) }")),
              AllOf(HasSubstr("\"b\""), HasSubstr("no earlier step makes it")));
}

TEST(HostStep, IsRefusedWhenItsOutputDoesNotSuitTheNextSegment) {
  for (const char* graph : {"(uint8[2] a) => (uint8[4] b) { b = Concat<axis = 0>(a, a) }",
                            "(uint8[2] a) => (float[2] b) { b = Cast<to = 1>(a) }"}) {
    EXPECT_THAT(refusal_of(host_step(graph)), HasSubstr("uint8")) << graph;
  }
}

}  // namespace
}  // namespace cimc::simulation
