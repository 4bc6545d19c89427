#include "frontend/quantize/calibrate.h"

#include <gmock/gmock.h>
#include <tbb/task_arena.h>

#include <ranges>

#include "frontend/quantize/closed_loop.h"
#include "quantize_fixture.h"
#include "support/error.h"

namespace cimc::quantize_test {
namespace {

Tensors sample(const Net& net, const std::vector<float>& elements) {
  Tensor x = Tensor::zeros(DType::kFloat32, net.network.inputs[0].shape);
  std::ranges::copy(elements, x.as<float>().begin());
  return {{"x", x}};
}

TEST(Calibrate, GathersEachChannelBeforeAndAfterAFunction) {
  Net net;
  const ValueId x = net.input({1, 1, 2, 2});
  const ValueId y =
      net.layer(Map{}, {x}, {1, 1, 2, 2}, {.gain = {1, 2}, .function = unary_model("Abs")});
  net.output(y);
  const std::vector data{sample(net, {0, -1, 0, 3}), sample(net, {0, -3, 0, 1})};
  const Reference reference = net.calibrate(data);

  EXPECT_EQ(net.calibration.steps[0].samples, 2);
  EXPECT_THAT(Net::floats(reference.outputs.at("y")), testing::ElementsAre(0, 2, 0, 6));
  const ValueStatistics& statistics = net.calibration.steps[0].values[y];
  const ChannelStatistics& argument = statistics.argument[1];
  EXPECT_EQ(argument.span.low, -6);
  EXPECT_EQ(argument.span.high, 6);
  EXPECT_EQ(argument.runner_up.high, 2);
  const ChannelStatistics& result = statistics.channels[1];
  EXPECT_EQ(result.span.low, 2);
  EXPECT_EQ(result.mean, 4);
  EXPECT_EQ(result.variance, 4);
}

TEST(Calibrate, SummarizesEveryElementOfALargeOddMap) {
  constexpr int64_t kRows = 67, kCols = 131, kPixels = kRows * kCols;
  Net net;
  const ValueId x = net.input({1, kRows, kCols, 1});
  net.output(net.layer(Map{}, {x}, {1, kRows, kCols, 1}));
  std::vector<float> ramp(kPixels);
  std::ranges::copy(std::views::iota(1, kPixels + 1), ramp.begin());
  const std::vector data{sample(net, ramp)};
  net.calibrate(data);
  const auto channel = net.calibration.steps[0].values[x].channels[0];
  EXPECT_EQ(channel.span.low, 1);
  EXPECT_EQ(channel.span.high, kPixels);
  EXPECT_NEAR(channel.mean, (kPixels + 1) / 2.0, 0.01);
  EXPECT_NEAR(channel.variance, (kPixels * kPixels - 1) / 12.0, 100);
}

TEST(Calibrate, AnOffsetTakesNoDigitsFromTheVariance) {
  Net net;
  const ValueId x = net.input({1, 64, 64, 1});
  net.output(net.layer(Map{}, {x}, {1, 64, 64, 1}));
  net.calibrate(net.samples(2, [](float u) { return u > 0 ? 101326 : 101324; }));
  EXPECT_NEAR(net.calibration.steps[0].values[x].channels[0].variance, 1, 0.01);
}

/// Strides, a skip connection, uneven divisors, resampling and a gate from a global pool.
Net tall_network() {
  Net net;
  const ValueId x = net.input({1, 96, 5, 2});
  const ValueId a =
      net.conv({net.conv({x}, 4, {.low = 0}, 3)}, 4, {.function = unary_model("Tanh")}, 5);
  Pool average{.y = {.kernel = 3, .stride = 2, .pad_before = 1},
               .row_divisors = std::vector(48, 3),
               .col_divisors = std::vector(5, 1)};
  average.row_divisors[0] = 2;
  const ValueId small = net.layer(average, {a}, {1, 48, 5, 4});
  Resample twice{.y = {.taps = 2}, .x = {1, {0, 1, 2, 3, 4}, {1, 1, 1, 1, 1}}};
  for (int32_t row = 0; row < 96; ++row) {
    twice.y.index.append_range(std::array{row / 2, std::min(row / 2 + 1, 47)});
    twice.y.weight.append_range(std::array{2 - row % 2, row % 2});
  }
  const ValueId joined = net.conv({net.layer(twice, {small}, {1, 96, 5, 4}), a}, 4, {}, 3);
  const ValueId gate = net.layer(Pool{true, {.kernel = 96}, {.kernel = 5}}, {joined}, {1, 1, 1, 4});
  const ValueId y = net.layer(Map{}, {joined}, {1, 96, 5, 4}, {.combine = Combine::kMul});
  net.maker(y).operand = {{{.value = gate, .count = 4}}, 96, 5};
  net.output(y);
  return net;
}

TEST(Bands, ChangeNeitherTheStatisticsNorTheQuantizedResult) {
  Net net = tall_network();
  const std::vector<Tensors> data = net.samples(3);
  net.calibrate(data);
  for (const int64_t elements : {200, 700}) {
    ASSERT_GT(plan_bands(net.graph(), elements).front().bands.size(), 2);
    Calibrator banded(net.network, elements);
    SampleList samples(data);
    banded.add(samples);
    const Calibration found = banded.result();
    for (const auto& [got, want] :
         std::views::zip(found.steps[0].values, net.calibration.steps[0].values)) {
      ASSERT_EQ(got.channels.size(), want.channels.size());
      for (const auto& [a, b] : std::views::zip(got.channels, want.channels)) {
        EXPECT_NEAR(a.span.high, b.span.high, 1e-4);
        EXPECT_NEAR(a.mean, b.mean, 1e-4);
        EXPECT_NEAR(a.variance, b.variance, 1e-4);
      }
    }
    const Session session(integer_model(net.quantized, elements), {});
    EXPECT_EQ(Net::floats(session.run(data[0]).at("y")), net.run(data[0])) << elements;
  }
}

TEST(Bands, EndAtAReductionOverAllRows) {
  Net net = tall_network();
  const std::vector<BandedLayers> runs = plan_bands(net.graph(), 480);
  ASSERT_EQ(runs.size(), 2);
  EXPECT_EQ(runs[0].layers, (Range{0, 5}));
  EXPECT_EQ(runs[0].bands[1][4].made, (Range{24, 48}));
  EXPECT_TRUE(runs[0].bands[1][0].made.contains(Range{20, 52}));
}

TEST(Calibrate, RunsTheHostStepsBeforeAGraph) {
  Net net;
  const ValueId x = net.input({1, 1, 1, 1});
  net.output(net.layer(Map{}, {x}, {1, 1, 1, 1}));
  TensorInfo& negated = net.graph().inputs[0].edge.tensor;
  negated.name = "negated";
  const HostStep negate{unary_model("Neg", net.network.inputs[0], negated)};
  net.network.steps.insert(net.network.steps.begin(), negate);
  const std::vector data{sample(net, {5})};
  net.calibrate(data);
  EXPECT_EQ(net.calibration.steps[1].values[x].channels[0].mean, -5);
}

TEST(Calibrate, TheNumberOfThreadsChangesNoByte) {
  const auto exported = [](int threads) {
    Net net;
    net.output(net.conv({net.conv({net.input({1, 9, 9, 16})}, 512, {.low = 0}, 3)}, 300));
    tbb::task_arena(threads).execute([&] { net.calibrate(); });
    return export_onnx(net.quantized);
  };
  EXPECT_TRUE(exported(1) == exported(2));
}

// It is the leak check of `./dev sanitize` that sees a sample left behind.
TEST(Calibrate, FreesTheSamplesInFlightWhenOneIsRefused) {
  Net net;
  net.output(net.layer(Map{}, {net.input({1, 1, 1, 1})}, {1, 1, 1, 1}));
  for (int bad = 0; bad < 50; ++bad) {
    std::vector data(60, sample(net, {1}));
    data[bad] = sample(net, {NAN});
    EXPECT_THROW(net.calibrate(data), Error);
  }
}

TEST(Calibrate, RefusesDataWithoutSamples) {
  Net net;
  net.output(net.conv({net.input({1, 1, 1, 1})}, 1));
  SampleList none({});
  EXPECT_THROW(calibrate_and_quantize(net.network, none, nullptr), Error);
}

}  // namespace
}  // namespace cimc::quantize_test
