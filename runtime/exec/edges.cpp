#include "runtime/exec/edges.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <ranges>

#include "runtime/kernels/simd.h"
#include "support/error.h"

namespace cimc::inline runtime {
namespace {

bool holds_codes(DType type) { return type == DType::kUint8 || type == DType::kInt8; }

/// An int8 and its code differ in the top bit.
void flip_signs(std::span<uint8_t> bytes) {
  for (uint8_t& byte : bytes) byte ^= 0x80;
}

}  // namespace

EdgeConverter::EdgeConverter(const Edge& edge)
    : edge_(&edge), quantization_(edge.quantization, edge.bytes) {
  std::vector<int64_t> strides(edge.view.size(), 1);
  for (int64_t i = std::ssize(strides) - 1; i > 0; --i) strides[i - 1] = strides[i] * edge.view[i];

  int64_t stride = 1;
  for (const int64_t axis : std::views::reverse(edge.order)) {
    const int64_t size = edge.view[axis];
    if (size == 1) continue;
    if (!inward_.empty() && inward_.back().src * inward_.back().size == strides[axis]) {
      inward_.back().size *= size;
    } else {
      inward_.push_back({size, strides[axis], stride});
    }
    stride *= size;
  }
  if (inward_.empty()) inward_.push_back({edge.extent.size(), 1, 1});
  // The longest axis is the inner loop.
  std::ranges::stable_sort(inward_, {}, &Axis::size);
  for (const Axis& axis : inward_) outward_.push_back({axis.size, axis.dst, axis.src});
}

template <class T>
void EdgeConverter::transpose(std::span<const Axis> axes, const T* src, T* dst) {
  const Axis axis = axes[0];
  if (axes.size() == 1) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < axis.size; ++i) dst[i * axis.dst] = src[i * axis.src];
    return;
  }
  for (int64_t i = 0; i < axis.size; ++i) {
    transpose(axes.subspan(1), src + i * axis.src, dst + i * axis.dst);
  }
}

void EdgeConverter::encode(const Tensor& tensor, uint8_t* codes) const {
  const TensorInfo& wanted = edge_->tensor;
  const int64_t count = edge_->extent.size();
  if (tensor.type != wanted.type || element_count(tensor.shape) != count) {
    throw Error(
        fmt::format("tensor {:?}", wanted.name),
        fmt::format("it is {}{}, but the program was compiled for {}{}", to_string(tensor.type),
                    to_string(tensor.shape), to_string(wanted.type), to_string(wanted.shape)),
        "compile the model for this shape");
  }
  if (holds_codes(tensor.type)) {
    transpose(inward_, tensor.as<uint8_t>().data(), codes);
    if (tensor.type == DType::kInt8) flip_signs({codes, static_cast<size_t>(count)});
    return;
  }
  const bool is_float = tensor.type == DType::kFloat32;
  const Tensor converted = is_float ? Tensor{} : cast(tensor, DType::kFloat32);
  const auto values = std::make_unique_for_overwrite<float[]>(count + kSlack);
  transpose(inward_, (is_float ? tensor : converted).as<float>().data(), values.get());
  std::fill_n(&values[count], kSlack, 0.0F);
  // Codes are no wider than floats, so they can replace them in place.
  auto* in_place = reinterpret_cast<uint8_t*>(values.get());
  quantize(quantization_, values.get(), count, in_place);
  std::memcpy(codes, in_place, code_bytes());
}

Tensor EdgeConverter::decode(const uint8_t* codes) const {
  const TensorInfo& info = edge_->tensor;
  if (holds_codes(info.type)) {
    Tensor tensor = Tensor::zeros(info.type, info.shape);
    transpose(outward_, codes, tensor.as<uint8_t>().data());
    if (info.type == DType::kInt8) flip_signs(tensor.as<uint8_t>());
    return tensor;
  }
  const int64_t count = edge_->extent.size();
  const auto values = std::make_unique_for_overwrite<float[]>(count + kSlack);
  dequantize(quantization_, codes, count, values.get());
  Tensor tensor = Tensor::zeros(DType::kFloat32, info.shape);
  transpose(outward_, values.get(), tensor.as<float>().data());
  return cast(std::move(tensor), info.type);
}

}  // namespace cimc::inline runtime
