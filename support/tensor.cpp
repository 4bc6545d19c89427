#include "support/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <type_traits>

#include "support/error.h"

namespace cimc::inline support {
namespace {

/// Calls `visitor` with a zero of the element type, and the type's name.
template <class Visitor>
auto visit_type(DType type, Visitor visitor) {
  switch (type) {
    case DType::kFloat32:
      return visitor(float{}, "float32");
    case DType::kUint8:
      return visitor(uint8_t{}, "uint8");
    case DType::kInt8:
      return visitor(int8_t{}, "int8");
    case DType::kUint16:
      return visitor(uint16_t{}, "uint16");
    case DType::kInt16:
      return visitor(int16_t{}, "int16");
    case DType::kInt32:
      return visitor(int32_t{}, "int32");
    case DType::kInt64:
      return visitor(int64_t{}, "int64");
    case DType::kBool:
      return visitor(uint8_t{}, "bool");
    case DType::kFloat16:
      return visitor(_Float16{}, "float16");
    case DType::kFloat64:
      return visitor(double{}, "float64");
    case DType::kUint32:
      return visitor(uint32_t{}, "uint32");
    case DType::kUint64:
      return visitor(uint64_t{}, "uint64");
  }
  internal_error("unknown element type");
}

/// ONNX and C++ both leave a real number outside an integer's range undefined; we saturate.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    using Limits = std::numeric_limits<To>;
    const auto real = static_cast<double>(value);
    if (std::isnan(real)) return 0;
    if (real <= static_cast<double>(Limits::min())) return Limits::min();
    if (real >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

}  // namespace

int64_t byte_size(DType type) {
  return visit_type(type, [](auto zero, std::string_view) { return int64_t{sizeof zero}; });
}

std::string_view to_string(DType type) {
  return visit_type(type, [](auto, std::string_view name) { return name; });
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> dims;
  for (const int64_t dim : shape) dims.push_back(dim < 0 ? "?" : std::to_string(dim));
  return fmt::format("[{}]", fmt::join(dims, ", "));
}

int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies{});
}

Tensor Tensor::zeros(DType type, Shape shape) {
  const int64_t size = element_count(shape) * byte_size(type);
  return {.type = type, .shape = std::move(shape), .bytes = std::vector<std::byte>(size)};
}

Tensor cast(Tensor tensor, DType type) {
  if (tensor.type == type) return tensor;
  Tensor result = Tensor::zeros(type, tensor.shape);
  visit_type(tensor.type, [&]<class From>(From, std::string_view) {
    if (type == DType::kBool) {
      std::ranges::transform(tensor.as<From>(), result.as<uint8_t>().begin(),
                             [](From value) { return value != From{}; });
      return;
    }
    visit_type(type, [&]<class To>(To, std::string_view) {
      std::ranges::transform(tensor.as<From>(), result.as<To>().begin(), convert<To, From>);
    });
  });
  return result;
}

}  // namespace cimc::inline support
