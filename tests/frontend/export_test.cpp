// The exported model against the definitions of support/arithmetic.h, on numbers small enough to
// work out by hand. Every scale here is 1, so nothing is rounded.

#include <gmock/gmock.h>

#include "quantize_fixture.h"
#include "support/error.h"

namespace cimc::quantize_test {
namespace {

using testing::ElementsAre;

ValueId whole(Net& net, ValueId id, int32_t zero = 100) {
  net.value(id).given = {std::vector(net.value(id).extent.channels, 1.0F), zero};
  return id;
}

std::vector<float> run_on(Net& net, const std::vector<float>& elements) {
  net.quantize_without_data();
  Tensor x = Tensor::zeros(DType::kFloat32, net.network.inputs[0].shape);
  std::ranges::copy(elements, x.as<float>().begin());
  return net.run({{net.network.inputs[0].name, x}});
}

TEST(Export, PadsEachPartOfAConvWithItsOwnZeroPoint) {
  Net net;
  const ValueId x = whole(net, net.input({1, 1, 2, 1}));
  const ValueId doubled = whole(net, net.layer(Map{}, {x}, {1, 1, 2, 1}, {.gain = {2}}), 7);
  const FloatConv conv{
      .x = {.kernel = 2, .pad_before = 1}, .weights = {1, 2, 3, 4}, .weight_scale = {1}};
  net.output(whole(net, net.layer(conv, {x, doubled}, {1, 1, 3, 1})));
  EXPECT_THAT(run_on(net, {1, -2}), ElementsAre(2 + 8, 1 - 4 + 6 - 16, -2 - 12));
}

TEST(Export, CropsWhatAWindowNeverReads) {
  Net net;
  const ValueId x = whole(net, net.input({1, 1, 5, 1}));
  const FloatConv conv{.x = {.kernel = 2}, .weights = {1, 10}, .weight_scale = {1}};
  net.output(whole(net, net.layer(conv, {x}, {1, 1, 2, 1})));
  EXPECT_THAT(run_on(net, {1, 2, 3, 4, 5}), ElementsAre(21, 32));
}

TEST(Export, PaddingNeverWinsAMaximum) {
  Net net;
  const ValueId x = whole(net, net.input({1, 1, 3, 1}));
  const Pool pool{.maximum = true, .x = {.kernel = 2, .dilation = 2, .pad_before = 2}};
  net.output(net.layer(pool, {x}, {1, 1, 3, 1}));
  EXPECT_THAT(run_on(net, {-5, -7, -3}), ElementsAre(-5, -7, -3));
}

TEST(Export, AnAverageDividesByPlace) {
  Net net;
  const ValueId x = whole(net, net.input({1, 1, 3, 1}));
  const Pool pool{
      .x = {.kernel = 3, .pad_before = 1}, .row_divisors = {1}, .col_divisors = {2, 3, 2}};
  net.output(whole(net, net.layer(pool, {x}, {1, 1, 3, 1})));
  EXPECT_THAT(run_on(net, {2, 4, 12}), ElementsAre(3, 6, 8));
}

TEST(Export, ResamplesThroughWeightedTaps) {
  Net net;
  const ValueId x = whole(net, net.input({1, 1, 2, 1}));
  const Resample resample{.y = {1, {0}, {2048}}, .x = {2, {0, 1, 0, 1}, {1536, 512, 512, 1536}}};
  net.output(whole(net, net.layer(resample, {x}, {1, 1, 2, 1}, {.gain = {0x1p-22F}})));
  EXPECT_THAT(run_on(net, {0, 8}), ElementsAre(2, 6));
}

TEST(Export, PhasesMoveChannelsIntoSpace) {
  Net net;
  const ValueId x = whole(net, net.input({1, 1, 1, 8}));
  const Resample resample{{1, {0, 0}, {1, 1}, {2, 0}}, {1, {0, 0}, {1, 1}, {0, 1}}, 4};
  net.output(net.layer(resample, {x}, {1, 2, 2, 2}));
  EXPECT_THAT(run_on(net, {1, 2, 3, 4, 5, 6, 7, 8}), ElementsAre(5, 6, 7, 8, 1, 2, 3, 4));
}

TEST(Export, AConstantOperandRepeatsAlongRowsAndChannels) {
  Net net;
  const ValueId x = whole(net, net.input({1, 2, 2, 2}));
  const ValueId constant = whole(net, net.add_value({1, 1, 2, 1}));
  net.value(constant).constant = {2, -3};
  const ValueId y = whole(net, net.layer(Map{}, {x}, {1, 2, 2, 2}, {.combine = Combine::kMul}));
  net.maker(y).operand = {{{.value = constant, .count = 2, .step = 0}}, 2, 2};
  net.output(y);
  EXPECT_THAT(run_on(net, {1, 2, 3, 4, 5, 6, 7, 8}), ElementsAre(2, 4, -9, -12, 10, 12, -21, -24));
}

TEST(Export, AnEdgeUndoesItsTransposition) {
  Net net;
  net.output(net.layer(Map{}, {whole(net, net.input({1, 1, 3, 2}))}, {1, 1, 3, 2}));
  Edge& edge = net.graph().outputs[0].edge;
  edge.view = edge.tensor.shape = net.network.outputs[0].shape = {1, 2, 1, 3};
  edge.order = {0, 2, 3, 1};
  EXPECT_THAT(run_on(net, {1, 2, 3, 4, 5, 6}), ElementsAre(1, 3, 5, 2, 4, 6));
}

TEST(Export, InlinesHostStepsWhoseInnerNamesCollide) {
  Net net;
  net.output(net.layer(Map{}, {whole(net, net.input({1, 1, 1, 2}))}, {1, 1, 1, 2}));
  const auto info = [](const char* name) {
    return TensorInfo{.name = name, .shape = {1, 1, 1, 2}};
  };
  net.network.steps.emplace_back(HostStep{unary_model("Abs", info("y"), info("a"))});
  net.network.steps.emplace_back(HostStep{unary_model("Abs", info("a"), info("b"))});
  net.network.steps.emplace_back(HostStep{unary_model("Neg", info("b"), info("x/Reshape_1"))});
  net.network.outputs = {info("x/Reshape_1")};  // A name that the writer would make up.
  EXPECT_THAT(run_on(net, {-1, 2}), ElementsAre(-1, -2));
}

TEST(Export, RefusesANetworkThatIsForTimingOnly) {
  Net net;
  net.output(net.conv({net.input({1, 2, 2, 2})}, 2));
  net.quantize_without_data();
  EXPECT_THROW(export_onnx(net.quantized), Error);
}

}  // namespace
}  // namespace cimc::quantize_test
