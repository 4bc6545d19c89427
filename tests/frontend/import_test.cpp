#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "frontend/lower/partition.h"
#include "frontend/source/simplify.h"
#include "frontend/source/window.h"

namespace cimc::importer {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::SizeIs;
using testing::ThrowsMessage;

/// Builds a source graph whose input `x` has 4 channels of 6x8.
class Import : public testing::Test {
 protected:
  Import() {
    source.inputs = {x};
    source[x].type = DType::kFloat32;
    source[x].shape = {1, 4, 6, 8};
  }

  TensorId add(std::string op, std::vector<TensorId> inputs,
               decltype(Node::attributes) attributes = {}) {
    const TensorId output = source.named("t" + std::to_string(source.nodes.size()));
    source.nodes.push_back({source[output].name, op, "", inputs, {output}, attributes});
    return output;
  }

  /// Counts up from 1.
  TensorId floats(const Shape& shape) {
    std::vector<float> elements(element_count(shape));
    std::ranges::iota(elements, 1);
    return source.add_constant("c", make_tensor(DType::kFloat32, shape, elements));
  }
  TensorId integers(const Shape& values) {
    return source.add_constant("c", make_tensor(DType::kInt64, {std::ssize(values)}, values));
  }
  TensorId conv(TensorId input, int64_t outputs = 4) {
    return add("Conv", {input, floats({outputs, 4, 1, 1})});
  }

  FloatNetwork lower(std::vector<TensorId> outputs) {
    for (const TensorId id : source.outputs = outputs) source[id].output = true;
    simplify(source);
    FloatNetwork network = partition(source, {});
    verify(network, "import");
    return network;
  }
  std::vector<FloatLayer> layers(std::vector<TensorId> outputs) {
    return std::get<FloatGraph>(lower(outputs).steps.at(0)).layers;
  }

  SourceGraph source{.name = "net", .opsets = {{"", 17}}};
  TensorId x = source.named("x");
};

TEST_F(Import, AResidualBlockIsOneLayerThatPrintsOnOneLine) {
  const TensorId scaled = add("Mul", {conv(x), floats({4, 1, 1})});
  const FloatNetwork network = lower({add("Relu", {add("Add", {scaled, x})})});
  EXPECT_THAT(to_string(network),
              HasSubstr("%1: 6x8x4 = conv 1x1 (%0) add (%0) clamp 0..inf  # Conv+Mul+Add+Relu"));
  EXPECT_THAT(std::get<FloatGraph>(network.steps[0]).layers[0].epilogue.gain,
              ElementsAre(1, 2, 3, 4));
}

TEST_F(Import, AReluStaysApartWhenAnotherNodeReadsTheUnclampedValue) {
  const TensorId sums = conv(x);
  const std::vector<FloatLayer> made = layers({add("Relu", {sums}), conv(sums)});
  ASSERT_THAT(made, SizeIs(3));
  EXPECT_EQ(made[0].kind, "Conv");
}

TEST_F(Import, ShuffledChannelsBecomePermutedWeights) {
  const TensorId shuffled = add("Gather", {x, integers({2, 0, 3, 1})}, {{"axis", 1}});
  const FloatLayer layer = layers({conv(shuffled, 1)}).at(0);
  EXPECT_THAT(layer.input.parts, SizeIs(1));
  EXPECT_THAT(std::get<FloatConv>(layer.op).weights, ElementsAre(2, 4, 1, 3));
}

TEST_F(Import, AValueKnowsWhereItsChannelsAreInTheSource) {
  const TensorId shuffled = add("Gather", {x, integers({2, 0, 3, 1})}, {{"axis", 1}});
  const TensorId rectified = add("Relu", {shuffled});
  const FloatGraph graph = std::get<FloatGraph>(lower({conv(rectified)}).steps.at(0));
  const FloatValue& value = graph.values[graph.layers[0].output];
  EXPECT_EQ(value.source.value().tensor.name, source[rectified].name);
  EXPECT_THAT(value.source_channels, ElementsAre(1, 3, 0, 2));
}

TEST_F(Import, AConvTransposeFeedsNoZerosAndKeepsItsActivation) {
  const TensorId grown = add("ConvTranspose", {x, floats({4, 3, 4, 4})},
                             {{"strides", Shape{2, 2}}, {"pads", Shape{1, 1, 1, 1}}});
  const std::vector<FloatLayer> made = layers({add("Relu", {grown})});
  ASSERT_THAT(made, SizeIs(2));
  EXPECT_THAT(std::get<FloatConv>(made[0].op).weights, SizeIs(4 * 3 * 4 * 4));
  EXPECT_EQ(made[0].epilogue.low, 0);
  EXPECT_EQ(made[0].macs, 6 * 8 * 4 * 3 * 4 * 4);
  EXPECT_EQ(std::get<Resample>(made[1].op).phases, 4);
}

TEST_F(Import, EachBranchIsFinishedBeforeTheNextBegins) {
  const TensorId left = conv(x), right = conv(x);
  const std::vector<FloatLayer> made = layers({conv(left), conv(right)});
  ASSERT_THAT(made, SizeIs(4));
  EXPECT_EQ(made[1].input.parts[0].value, made[0].output);
  EXPECT_EQ(made[3].input.parts[0].value, made[2].output);
}

TEST_F(Import, HostNodesOnSeparateBranchesShareOneStep) {
  const TensorId early = add("Softmax", {x}), late = add("Softmax", {conv(x)});
  const FloatNetwork network = lower({early, conv(late)});
  ASSERT_THAT(network.steps, SizeIs(3));
  EXPECT_THAT(std::get<HostStep>(network.steps[1]).ops, SizeIs(2));
}

TEST_F(Import, CeilModeDropsAWindowThatStartsInThePadding) {
  add("MaxPool", {x}, {{"kernel_shape", Shape{2, 3}}, {"strides", Shape{3, 2}}, {"ceil_mode", 1}});
  const std::vector<SlidingAxis> axes = sliding_axes(source, source.nodes[0]);
  EXPECT_EQ(axes[0].output, 2);
  EXPECT_EQ(axes[1].output, 4);
}

TEST_F(Import, TheVerifierNamesThePassAndTheLayer) {
  FloatNetwork network = lower({conv(conv(x))});
  std::ranges::reverse(std::get<FloatGraph>(network.steps[0]).layers);
  EXPECT_THAT([&] { verify(network, "reversing"); },
              ThrowsMessage<std::logic_error>(
                  HasSubstr("after reversing, 't1': it reads a value before it is made")));
}

TEST(Parts, RunsWithEvenStepsAreOnePartEach) {
  const std::vector<Part> parts =
      to_parts(Channels{{0, 1}, {0, 3}, {0, 5}, {1, 0}, {1, 0}, {0, 0}});
  ASSERT_THAT(parts, SizeIs(3));
  EXPECT_THAT(parts[0], testing::FieldsAre(0, 1, 3, 2));
  EXPECT_THAT(parts[1], testing::FieldsAre(1, 0, 2, 0));
}

}  // namespace
}  // namespace cimc::importer
