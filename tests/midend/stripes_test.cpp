#include "midend/stripes.h"

#include <gmock/gmock.h>

#include "midend/line_buffers.h"
#include "midend/shapes.h"

namespace cimc {
namespace {

using testing::ElementsAre;
using testing::Pair;

/// A whole graph as one group. Its lines are its values, in their order.
class Stream {
 public:
  Stream(Graph graph, Tiling tiling, Detail detail = Detail::kExact)
      : graph_(std::move(graph)),
        flow_(graph_, tiling.images),
        group_(flow_, {0, flow_.layer_count()},
               std::vector(flow_.value_count(), MemorySpace::kDram), tiling.images),
        stripes_(group_, tiling, detail),
        buffers_(line_buffers(group_, tiling, stripes_, line_windows(group_, tiling, detail))) {}

  const Stripes& stripes() const { return stripes_; }
  const LineBuffer& buffer(ValueId value) const { return buffers_[value]; }

  /// By step.
  std::vector<Range> made(ValueId value) const {
    std::vector<Range> rows;
    for (int64_t i = 0; i < stripes_.steps(); ++i) rows.push_back(stripes_.step(i)[value].made);
    return rows;
  }

  /// By value.
  std::vector<int64_t> buffer_rows() const {
    std::vector<int64_t> rows;
    for (const LineBuffer& buffer : buffers_) rows.push_back(buffer.ring_rows + buffer.step_rows);
    return rows;
  }

 private:
  Graph graph_;
  Dataflow flow_;
  GroupGraph group_;
  Stripes stripes_;
  std::vector<LineBuffer> buffers_;
};

/// Convolutions with these kernels, on a map of `rows` x 32 x 8.
Graph chain(int64_t rows, std::initializer_list<int64_t> kernels) {
  Shapes net;
  ValueId x = net.input(rows, 32, 8);
  for (const int64_t kernel : kernels) x = net.conv(x, 8, kernel);
  return net.finish(x);
}

TEST(Stripes, AReaderTrailsItsMakerByItsHalo) {
  const Stream stream(chain(8, {1, 3}), {.height = 4});
  EXPECT_THAT(stream.made(1), ElementsAre(Range{0, 4}, Range{4, 8}, Range{8, 8}));
  EXPECT_THAT(stream.made(2), ElementsAre(Range{0, 3}, Range{3, 7}, Range{7, 8}));
}

TEST(Stripes, AnInputIsFetchedOnceAndJustInTime) {
  EXPECT_THAT(Stream(chain(12, {5}), {.height = 4}).made(0),
              ElementsAre(Range{0, 6}, Range{6, 10}, Range{10, 12}));
}

TEST(Stripes, AStrideHalvesTheStripesAfterIt) {
  Shapes net;
  const Stream stream(net.finish(net.conv(net.conv(net.input(32, 8, 1), 1, 1), 1, 1, 2)),
                      {.height = 8});
  EXPECT_EQ(stream.stripes().height(1), 4);
}

TEST(Stripes, AStaggeredPoolWorksAStepBehindTheArrays) {
  Shapes net;
  const Graph graph = net.finish(net.max_pool(net.conv(net.input(8, 8, 1), 1, 1), 2, 2));
  EXPECT_THAT(Stream(graph, {.height = 4}).made(2), ElementsAre(Range{0, 2}, Range{2, 4}));
  EXPECT_THAT(Stream(graph, {.height = 4, .staggered = true}).made(2),
              ElementsAre(Range{0, 0}, Range{0, 2}, Range{2, 4}));
}

TEST(Stripes, APipelineStartsTheNextImageWhileItFinishesTheLast) {
  const Stream stream(chain(4, {1, 1}),
                      {.images = 2, .height = 4, .pipelined = true, .heights = {4, 4}});
  EXPECT_THAT(stream.made(1), ElementsAre(Range{0, 4}, Range{4, 8}, Range{8, 8}));
  EXPECT_THAT(stream.made(2), ElementsAre(Range{0, 0}, Range{0, 4}, Range{4, 8}));
}

TEST(Stripes, AFewSampledStepsStandForAll) {
  const Stream exact(chain(1000, {3, 5}), {.height = 2});
  const Stream sampled(chain(1000, {3, 5}), {.height = 2}, Detail::kSampled);
  int64_t steps = 0;
  for (int64_t i = 0; i < sampled.stripes().steps(); ++i) steps += sampled.stripes().repeats(i);
  EXPECT_LT(sampled.stripes().steps(), 10);
  EXPECT_EQ(steps, exact.stripes().steps());
  EXPECT_EQ(sampled.buffer_rows(), exact.buffer_rows());
}

TEST(Stripes, SampledStepsNoticeAReaderThatFallsBehind) {
  Shapes net;
  const ValueId x = net.input(40, 8, 1);
  net.finish(net.upsample(x, 2));
  const Graph graph = net.finish(net.conv(x, 1, 1));
  EXPECT_EQ(Stream(graph, {.height = 1}, Detail::kSampled).buffer_rows(),
            Stream(graph, {.height = 1}).buffer_rows());
}

TEST(LineBuffers, HoldAStripeAndTheHaloOfTheirReader) {
  for (const int64_t height : {1, 2}) {
    const std::vector<int64_t> rows =
        Stream(chain(32, {3, 5, 1}), {.height = height}).buffer_rows();
    EXPECT_EQ(rows[1], height + 4);
    EXPECT_EQ(rows[2], height);
  }
}

TEST(LineBuffers, AResidualWaitsForTheRowsThatItsBranchLags) {
  Shapes net;
  const ValueId stem = net.conv(net.input(32, 32, 8), 8, 1);
  net.conv(net.conv(net.conv(stem, 8, 3), 8, 3), 8, 3);
  EXPECT_EQ(Stream(net.finish(net.plus(stem)), {.height = 1}).buffer_rows()[stem], 1 + 3);
}

TEST(LineBuffers, ACompactOneOwnsOnlyTheRowsThatOutlastAStep) {
  const auto rows = [](bool compact) {
    const LineBuffer buffer =
        Stream(chain(60, {1, 3}), {.height = 8, .compact = compact}).buffer(1);
    return std::pair(buffer.ring_rows, buffer.step_rows);
  };
  EXPECT_THAT(rows(false), Pair(10, 0));
  EXPECT_THAT(rows(true), Pair(4, 6));
}

TEST(LineBuffers, AStripIsAsWideAsItsColumnsAndTheirHalos) {
  const Stream stream(chain(32, {3, 3}), {.strips = 4});
  EXPECT_EQ(stream.buffer(2).row_bytes, 8 * 8);
  EXPECT_EQ(stream.buffer(1).row_bytes, (8 + 2) * 8);
  EXPECT_EQ(stream.buffer(0).row_bytes, (8 + 4) * 8);
}

}  // namespace
}  // namespace cimc
