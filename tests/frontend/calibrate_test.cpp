#include "frontend/quantize/calibrate.h"

#include <gmock/gmock.h>
#include <tbb/task_arena.h>

#include <ranges>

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
  SampleList samples(data);
  const Calibration calibration = calibrate(net.network, samples);

  EXPECT_EQ(calibration.samples, 2);
  EXPECT_THAT(Net::floats(calibration.reference.outputs.at("y")), testing::ElementsAre(0, 2, 0, 6));
  const ValueStatistics& statistics = calibration.values.at(&net.graph())[y];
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
  SampleList samples(data);
  const auto channel = calibrate(net.network, samples).values.at(&net.graph())[x].channels[0];
  EXPECT_EQ(channel.span.low, 1);
  EXPECT_EQ(channel.span.high, kPixels);
  EXPECT_NEAR(channel.mean, (kPixels + 1) / 2.0, 0.01);
  EXPECT_NEAR(channel.variance, (kPixels * kPixels - 1) / 12.0, 100);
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
  SampleList samples(data);
  const Calibration calibration = calibrate(net.network, samples);
  EXPECT_EQ(calibration.values.begin()->second[x].channels[0].mean, -5);
}

TEST(Calibrate, TheNumberOfThreadsChangesNoByte) {
  const auto exported = [](int threads) {
    Net net;
    net.output(net.conv({net.conv({net.input({1, 9, 9, 16})}, 512, {.low = 0}, 3)}, 300));
    tbb::task_arena(threads).execute([&] { net.calibrate(); });
    return export_onnx(net.network);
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
    SampleList samples(data);
    EXPECT_THROW(calibrate(net.network, samples), Error);
  }
}

TEST(Calibrate, RefusesDataWithoutSamples) {
  Net net;
  net.output(net.conv({net.input({1, 1, 1, 1})}, 1));
  EXPECT_THROW(net.calibrate({}), Error);
}

}  // namespace
}  // namespace cimc::quantize_test
