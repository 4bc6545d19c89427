#include "frontend/quantize/quantize.h"

#include <gmock/gmock.h>

#include <ranges>

#include "quantize_fixture.h"
#include "support/error.h"

namespace cimc::quantize_test {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

constexpr Extent kMap{1, 6, 8, 4};
const FloatEpilogue kRelu{.low = 0};

TEST(Quantize, EachRowOfWeightsUsesTheWholeRange) {
  Net net;
  const ValueId y = net.conv({net.input(kMap)}, 2, {}, 3);
  for (int k = 0; k < 36; ++k) net.weights(y)[k] *= 0.01;
  net.output(y);
  EXPECT_GT(net.decibels(), 40);
  for (const auto row : net.codes(y) | std::views::chunk(36)) {
    EXPECT_GE(std::ranges::max(row | std::views::transform([](int c) { return std::abs(c); })),
              112);
  }
}

TEST(Quantize, TheErrorsOfAKernelCancel) {
  Net net;
  const ValueId y = net.conv({net.input({1, 4, 4, 8})}, 1, {}, 3);
  std::ranges::fill(net.weights(y), 10.4F / 127);  // Plain rounding would lose 3.6 steps a kernel.
  net.weights(y)[0] = 1;
  net.output(y);
  net.calibrate(net.samples(2, [](float u) { return u > 0 ? 1 : -1; }));
  for (const auto kernel : net.codes(y) | std::views::chunk(9) | std::views::drop(1)) {
    EXPECT_EQ(std::ranges::fold_left(kernel, 0, std::plus{}), 94);
  }
}

TEST(Quantize, AQuietChannelKeepsItsPrecisionThroughADepthwiseConv) {
  Net net;
  const ValueId x = net.conv({net.input(kMap)}, 4, {.gain = {1, 0.01, 1, 0.01}});
  const ValueId y = net.conv({x}, 4, {.gain = {1, 100, 1, 100}}, 3, 4);
  net.output(y);
  EXPECT_GT(net.decibels(), 35);
  EXPECT_LT(net.quantization(x).scale[1], net.quantization(x).scale[0] / 20);
}

TEST(Quantize, PartsOfAConcatKeepTheirOwnScalesAndZeroPoints) {
  Net net;
  const ValueId x = net.input(kMap);
  const ValueId a = net.conv({x}, 4, kRelu);
  const ValueId b = net.conv({x}, 4, {.gain = {4, 4, 4, 4}});
  net.output(net.conv({a, b}, 4, {}, 3));
  EXPECT_GT(net.decibels(), 35);
  EXPECT_EQ(net.quantization(a).zero, 0);
  EXPECT_NEAR(net.quantization(b).zero, 128, 20);
}

TEST(Quantize, SaturationStandsInForARelu) {
  Net net;
  const ValueId x = net.conv({net.input(kMap)}, 4, {.shift = {0.1, 0.2, 0.3, 0.4}, .low = 0});
  net.output(net.conv({x}, 4));
  net.calibrate();
  const Epilogue& epilogue = net.epilogue(x);
  EXPECT_THAT(epilogue.low, IsEmpty());
  EXPECT_THAT(epilogue.shift, IsEmpty());
}

TEST(Quantize, AMaxPoolKeepsItsInputsCodes) {
  Net net;
  const ValueId x = net.conv({net.input(kMap)}, 4);
  const Window window{.kernel = 2, .stride = 2};
  const ValueId pooled = net.layer(Pool{true, window, window}, {x}, {1, 3, 4, 4});
  net.output(net.conv({pooled}, 4));
  EXPECT_GT(net.decibels(), 35);
  EXPECT_EQ(net.quantization(pooled).scale, net.quantization(x).scale);
  EXPECT_THAT(net.epilogue(pooled).scale, IsEmpty());
}

TEST(Quantize, PhasesShareAScaleEvenAcrossValues) {
  for (const bool one_value : {true, false}) {
    Net net;
    const ValueId x = net.input({1, 1, 1, 4});
    const auto parts = one_value ? std::vector{net.conv({x}, 2, {.gain = {1, 3}})}
                                 : std::vector{net.conv({x}, 1), net.conv({x}, 1, {.gain = {3}})};
    const Resample spread{{1, {0}, {1}}, {1, {0, 0}, {1, 1}, {0, 1}}, 2};
    net.output(net.conv({net.layer(spread, parts, {1, 1, 2, 1})}, 4));
    EXPECT_GT(net.decibels(), 25) << one_value;
  }
}

TEST(Quantize, EveryWayToCombineStaysCloseToFloat) {
  for (const Combine how :
       {Combine::kAdd, Combine::kMul, Combine::kDiv, Combine::kMin, Combine::kMax}) {
    Net net;
    const ValueId x = net.input(kMap);
    const float shift = how == Combine::kDiv ? 3 : 0.25;
    const ValueId y = net.conv({x}, 4,
                               {.combine = how,
                                .operand_gain = {1, -1, 0.5, 2},
                                .operand_shift = std::vector(4, shift),
                                .slope = {0.1, -0.5, 0, 1},
                                .high = 1});
    net.maker(y).operand = net.concat({x});
    net.output(y);
    EXPECT_GT(net.decibels(), 35) << static_cast<int>(how);
  }
}

TEST(Quantize, AFunctionBecomesASmallTable) {
  for (const char* function : {"Sigmoid", "HardSwish", "Exp"}) {
    Net net;
    const ValueId x = net.conv(
        {net.input(kMap)}, 4, {.gain = {2, 1, 2, 1}, .high = 3, .function = unary_model(function)});
    net.output(net.conv({x}, 4));
    EXPECT_GT(net.decibels(), 32) << function;
    EXPECT_LE(net.epilogue(x).table.size(), 8192) << function;
  }
}

TEST(Quantize, ATableIsFiniteWhereItsFunctionIsNot) {
  Net net;
  const ValueId y =
      net.conv({net.input(kMap)}, 4, {.shift = {3, 3, 3, 3}, .function = unary_model("Log")});
  net.output(y);
  EXPECT_GT(net.decibels(), 35);
  EXPECT_THAT(net.epilogue(y).table,
              Each(testing::Truly([](float entry) { return std::isfinite(entry); })));
}

TEST(Quantize, ABiasSurvivesWeightsThatAreZeroOrTiny) {
  Net net;
  const ValueId y = net.conv({net.input(kMap)}, 3, {.shift = {0.75, -1, 0}});
  net.weights(y) = {0, 0, 0, 0, 1e-12, 1e-12, 0, 0, 0, 0, 0, 0};
  net.output(y);
  EXPECT_GT(net.decibels(), 60);
}

TEST(Quantize, AVeryLongSumCannotOverflow) {
  Net net;
  const ValueId y = net.conv({net.input({1, 1, 1, 100'000})}, 1);
  std::ranges::fill(net.weights(y), 1.0F);
  net.output(y);
  const Reference reference = net.calibrate(net.samples(2, [](float) { return 1.0F; }));
  EXPECT_NEAR(net.run(reference.inputs)[0], 100'000, 500);
}

TEST(Quantize, SamplesOfAllZerosGiveUsableScales) {
  Net net;
  net.output(net.conv({net.conv({net.input(kMap)}, 4, kRelu)}, 4));
  const Reference reference = net.calibrate(net.samples(1, [](float) { return 0.0F; }));
  EXPECT_THAT(net.run(reference.inputs), Each(0));
  for (const Value& value : net.result().values) {
    EXPECT_THAT(value.quantization.scale, Each(testing::Gt(0)));
  }
}

TEST(Quantize, OnlySmallOutputsLeaveWithSixteenBits) {
  for (const auto& [rows, bytes] : {std::pair{4, 2}, {256, 1}}) {
    Net net;
    net.output(net.conv({net.input({1, rows, 16, 4})}, 4));
    EXPECT_GT(net.decibels(), 35);
    EXPECT_EQ(net.result().outputs[0].edge.bytes, bytes);
  }
}

TEST(Quantize, PixelsGoInWithoutLoss) {
  Net net;
  const ValueId x = net.input(kMap);
  net.output(net.conv({x}, 4));
  net.calibrate(net.samples(4, [](float u) { return std::rint(100 + 90 * u) / 255; }));
  EXPECT_THAT(net.quantization(x).scale, Each(testing::FloatNear(1.0F / 255, 1e-8)));
  EXPECT_EQ(net.quantization(x).zero, 0);
}

TEST(Quantize, NormalizedPixelsGoInWithoutLoss) {
  Net net;
  const ValueId x = net.input({1, 16, 16, 1});
  const ValueId y = net.conv({x}, 1);
  net.output(y);
  const Reference reference =
      net.calibrate(net.samples(8, [](float u) { return std::floor(128 * u + 128) / 127.5F - 1; }));
  EXPECT_THAT(net.quantization(x).origin, testing::ElementsAre(testing::FloatNear(127.5, 1e-3)));
  EXPECT_GT(Net::decibels(Net::floats(reference.outputs.at("y")), net.run(reference.inputs)), 70);
}

TEST(Quantize, AModelThatNormalizesItsOwnBytesLosesNothingByIt) {
  Net net;
  const ValueId x = net.input({1, 8, 8, 2}, DType::kUint8);
  const ValueId normal =
      net.layer(Map{}, {x}, {1, 8, 8, 2}, {.gain = {0.017, 0.018}, .shift = {-2.12, -1.8}});
  net.output(net.conv({normal}, 2, {}, 1, 2));
  const Reference reference = net.calibrate(net.samples(8, [](float u) { return 127 * u + 128; }));
  EXPECT_GT(Net::decibels(Net::floats(reference.outputs.at("y")), net.run(reference.inputs)), 70);
}

TEST(Quantize, KeepsFloat16AtTheEdges) {
  Net net;
  net.output(net.conv({net.input(kMap, DType::kFloat16)}, 4), DType::kFloat16);
  EXPECT_GT(net.decibels(), 40);
}

TEST(Quantize, RefusesSamplesThatAreNotFinite) {
  Net net;
  net.output(net.conv({net.input(kMap)}, 4));
  std::vector<Tensors> samples = net.samples(3);
  samples[2].at("x").as<float>()[5] = INFINITY;
  EXPECT_THAT([&] { net.calibrate(samples); },
              ThrowsMessage<Error>(HasSubstr("sample 2: input 'x' holds NaN or infinity")));
}

TEST(Quantize, NamesTheValueWhereTheFloatModelGivesNan) {
  Net net;
  const ValueId y = net.conv({net.input(kMap)}, 4);
  net.weights(y)[0] = NAN;
  net.output(y);
  EXPECT_THAT([&] { net.calibrate(); }, ThrowsMessage<Error>(HasSubstr("v1: the float model")));
}

TEST(Quantize, ForTimingNeedsNeitherSamplesNorWeights) {
  Net net;
  const ValueId y = net.conv({net.input(kMap)}, 4, {.function = unary_model("Tanh")});
  net.output(y);
  net.weights(y).clear();
  net.network.timing_only = true;
  net.quantize_without_data();
  EXPECT_THAT(net.codes(y), IsEmpty());
  EXPECT_EQ(net.epilogue(y).bias.size(), 4);
  EXPECT_THAT(net.epilogue(y).table, testing::Not(IsEmpty()));
}

TEST(OwnScales, APlainConvIsQLinearConv) {
  constexpr float kSx = 0.0213;
  constexpr float kSw = 0.0071;
  constexpr float kSy = 0.0377;
  Net net;
  const ValueId x = net.input({1, 2, 2, 3});
  const FloatConv conv{.weights = {-128 * kSw, 3 * kSw, 90 * kSw}, .weight_scale = {kSw}};
  const ValueId y = net.layer(conv, {x}, {1, 2, 2, 1}, {.shift = {-12345 * (kSx * kSw)}});
  net.value(x).given = {{kSx, kSx, kSx}, 3};
  net.value(y).given = {{kSy}, 200};
  net.output(y);
  EXPECT_NE(scales_without_data(net.network), ScalesWithoutData::kUnknown);
  net.quantize_without_data();
  EXPECT_EQ(net.codes(y), (std::vector<int8_t>{-128, 3, 90}));
  const Epilogue& epilogue = net.epilogue(y);
  EXPECT_EQ(epilogue.bias, std::vector{-12345});
  EXPECT_EQ(epilogue.scale, std::vector{(kSx * kSw) / kSy});
  EXPECT_THAT(epilogue.shift, IsEmpty());
  EXPECT_EQ(epilogue.zero, 200);
}

TEST(OwnScales, AFunctionOfCodesIsExact) {
  Net net;
  const ValueId x = net.input({1, 1, 1, 1});
  const ValueId y = net.layer(Map{}, {x}, {1, 1, 1, 1}, {.function = unary_model("Sigmoid")});
  net.value(x).given = {{0.05}, 100};
  net.value(y).given = {{1.0F / 256}, 0};
  net.output(y);
  net.quantize_without_data();
  const Epilogue& epilogue = net.epilogue(y);
  ASSERT_EQ(epilogue.table.size(), 256);
  EXPECT_NEAR(epilogue.table[120], 256 / (1 + std::exp(-1.0)), 1e-3);
}

TEST(OwnScales, ValuesThatLackOneGetItWithoutData) {
  const auto make = [] {
    Net net;
    const ValueId x = net.input(kMap);
    net.value(x).given = {std::vector(4, 1.0F / 127), 128};
    net.output(net.conv({net.conv({x}, 8, kRelu, 3)}, 4));
    return net;
  };
  const Reference reference = make().calibrate();
  Net net = make();
  EXPECT_NE(scales_without_data(net.network), ScalesWithoutData::kUnknown);
  net.quantize_without_data();
  EXPECT_GT(Net::decibels(Net::floats(reference.outputs.at("y")), net.run(reference.inputs)), 30);
}

TEST(OwnScales, AFloatModelWithAByteInputStillNeedsSamples) {
  Net net;
  net.output(net.conv({net.input(kMap, DType::kUint8)}, 4));
  EXPECT_EQ(scales_without_data(net.network), ScalesWithoutData::kUnknown);
}

}  // namespace
}  // namespace cimc::quantize_test
