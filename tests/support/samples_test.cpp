#include "support/data/samples.h"

#include <gmock/gmock.h>

#include <numeric>

#include "refusal.h"

namespace cimc {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

using Runs = std::vector<std::vector<uint8_t>>;

Tensors counting(Shape shape, uint8_t first = 0) {
  Tensor tensor = Tensor::zeros(DType::kUint8, std::move(shape));
  std::ranges::iota(tensor.as<uint8_t>(), first);
  return {{"any name", tensor}};
}

Runs read_runs(SampleReader& reader) {
  Runs runs;
  while (const auto run = reader.next()) {
    EXPECT_EQ(run->at("x").shape, reader.inputs()[0].shape);
    runs.emplace_back(std::from_range, run->at("x").as<uint8_t>());
  }
  return runs;
}

Runs runs_of(const std::vector<Tensors>& items, const Shape& input) {
  SampleList list(items);
  SampleReader reader(list, {{"x", DType::kUint8, input}});
  return read_runs(reader);
}

TEST(SampleReader, FindsTheSamplesWithOrWithoutAxesOfSizeOne) {
  const Runs two{{0, 1, 2}, {3, 4, 5}};
  for (const Shape& given : {Shape{2, 1, 3}, Shape{2, 1, 1, 3}, Shape{2, 3}, Shape{2, 3, 1}}) {
    EXPECT_EQ(runs_of({counting(given)}, {1, 1, 3}), two) << to_string(given);
  }
  EXPECT_EQ(runs_of({counting({3}), counting({1, 3}, 3)}, {1, 3}), two);
}

TEST(SampleReader, TakesDynamicDimensionsFromTheFirstItemAlone) {
  EXPECT_EQ(runs_of({counting({2, 2})}, {-1, -1}), (Runs{{0, 1}, {2, 3}}));
  EXPECT_THAT(refusal([] { runs_of({counting({1, 2}), counting({1, 3})}, {-1, -1}); }),
              HasSubstr("item 1 of the samples"));
}

TEST(SampleReader, FillsAFixedBatchAcrossItemsAndPadsTheLast) {
  const std::vector items{counting({2, 1}), counting({0, 1}), counting({3, 1}, 2)};
  SampleList list(items);
  SampleReader reader(list, {{"x", DType::kUint8, {3, 1}}});
  EXPECT_EQ(read_runs(reader), (Runs{{0, 1, 2}, {3, 4, 4}}));
  EXPECT_THAT((std::array{reader.real_rows(0), reader.real_rows(1)}), ElementsAre(3, 2));
}

TEST(SampleReader, NeverPadsAnAxisThatIsNoBatch) {
  EXPECT_THAT(refusal([] { runs_of({counting({5})}, {8}); }), HasSubstr("[5]"));
}

}  // namespace
}  // namespace cimc
