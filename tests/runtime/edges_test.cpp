#include "runtime/exec/edges.h"

#include <gmock/gmock.h>

#include <cmath>

#include "runtime/sequence.h"
#include "support/error.h"

namespace cimc::simulation {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;

constexpr size_t kRoom = 1024;  // Converters may read past the codes.

Edge nchw(DType type, int64_t channels, int64_t rows, int64_t cols, Quantization quantization) {
  const Shape shape{1, channels, rows, cols};
  return {{"x", type, shape}, shape, {0, 2, 3, 1}, {1, rows, cols, channels}, quantization};
}

template <class T>
Tensor tensor_of(const Edge& edge, const std::vector<T>& values) {
  Tensor tensor = Tensor::zeros(edge.tensor.type, edge.tensor.shape);
  std::ranges::copy(values, tensor.as<T>().begin());
  return tensor;
}

TEST(Edges, FloatsGoInAsQuantizeLinearHasItAndComeOutScaled) {
  constexpr int64_t kChannels = 3, kPixels = 35;
  for (const int32_t bytes : {1, 2}) {
    const int32_t zero = bytes == 1 ? 100 : 65400, most = bytes == 1 ? 255 : 65535;
    Edge edge = nchw(DType::kFloat32, kChannels, 5, 7, {{0.5F, 0.3F, 0.07F}, zero});
    edge.bytes = bytes;
    const std::vector<float> values = Dice(1).list<float>(kChannels * kPixels, -300, 300, 0.25);
    Bytes wanted(kRoom, 0xEE);
    std::vector<float> restored(values.size());
    for (int64_t i = 0; i < kChannels * kPixels; ++i) {
      const int64_t channel = i / kPixels, pixel = i % kPixels;
      const float scale = edge.quantization.scale[channel];
      const int code = std::clamp<int>(std::lrint(values[i] / scale) + zero, 0, most);
      std::memcpy(&wanted[(pixel * kChannels + channel) * bytes], &code, bytes);
      restored[i] = static_cast<float>(code - zero) * scale;
    }
    on_each_target([&] {
      const EdgeConverter converter(edge);
      Bytes codes(kRoom, 0xEE);
      converter.encode(tensor_of(edge, values), codes.data());
      EXPECT_EQ(codes, wanted);
      const Tensor decoded = converter.decode(codes.data());
      EXPECT_EQ(decoded.shape, edge.tensor.shape);
      EXPECT_THAT(decoded.as<float>(), ElementsAreArray(restored));
    });
  }
}

TEST(Edges, EachChannelsOriginIsAddedBeforeRounding) {
  const Edge edge = nchw(DType::kFloat32, 2, 1, 2, {.scale = {2, 1}, .origin = {127.5F, 10.25F}});
  on_each_target([&] {
    Bytes codes(kRoom);
    EdgeConverter(edge).encode(tensor_of<float>(edge, {-255, 1, 0.375F, -3.25F}), codes.data());
    EXPECT_THAT(std::span(codes).first(4), ElementsAreArray({0, 11, 128, 7}));
  });
}

TEST(Edges, InfinitiesSaturateAndNanIsTheLowestCode) {
  const Edge edge = nchw(DType::kFloat32, 1, 1, 4, {{1}, 7});
  on_each_target([&] {
    Bytes codes(4);
    EdgeConverter(edge).encode(tensor_of<float>(edge, {INFINITY, -INFINITY, NAN, 1e30F}),
                               codes.data());
    EXPECT_THAT(codes, ElementsAre(255, 0, 0, 255));
  });
}

TEST(Edges, AnInt8Is128LessThanItsCode) {
  const Edge edge = nchw(DType::kInt8, 2, 1, 2, {{1, 1}, 128});
  const Tensor tensor = tensor_of<int8_t>(edge, {-128, -1, 0, 127});
  Bytes codes(4);
  EdgeConverter(edge).encode(tensor, codes.data());
  EXPECT_THAT(codes, ElementsAre(0, 128, 127, 255));
  EXPECT_EQ(EdgeConverter(edge).decode(codes.data()).bytes, tensor.bytes);
}

TEST(Edges, OtherTypesPassThroughFloat32) {
  const Edge edge = nchw(DType::kFloat64, 1, 1, 2, {{0.5F}, 10});
  Bytes codes(kRoom);
  EdgeConverter(edge).encode(tensor_of<double>(edge, {1.1, -2.0}), codes.data());
  const Tensor decoded = EdgeConverter(edge).decode(codes.data());
  EXPECT_THAT(decoded.as<double>(), ElementsAre(1.0, -2.0));
}

TEST(Edges, RefusesATensorOfAnotherSize) {
  const Edge edge = nchw(DType::kFloat32, 1, 2, 2, {{1}, 0});
  Bytes codes(kRoom);
  EXPECT_THROW(EdgeConverter(edge).encode(Tensor::zeros(DType::kFloat32, {5}), codes.data()),
               Error);
}

}  // namespace
}  // namespace cimc::simulation
