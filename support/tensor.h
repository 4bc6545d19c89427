#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cimc::inline support {

/// Numbered as in ONNX's TensorProto.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
};

using Shape = std::vector<int64_t>;

constexpr bool is_float(DType type) {
  return type == DType::kFloat16 || type == DType::kFloat32 || type == DType::kFloat64;
}
int64_t byte_size(DType type);
std::string_view to_string(DType type);  // NumPy's name: "float32".
std::string to_string(const Shape& shape);
int64_t element_count(const Shape& shape);

/// A dense row-major array on the host.
struct Tensor {
  DType type = DType::kFloat32;
  Shape shape;
  std::vector<std::byte> bytes;

  static Tensor zeros(DType type, Shape shape);

  template <class T>
  std::span<T> as() {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  template <class T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

/// Converts each element, as ONNX's Cast does.
Tensor cast(Tensor tensor, DType type);

/// Tensors by name: the inputs or outputs of one run of a model.
using Tensors = std::map<std::string, Tensor, std::less<>>;

/// An input or output of a model. A dimension of -1 is known only when the model runs.
struct TensorInfo {
  std::string name;
  DType type = DType::kFloat32;
  Shape shape;
};

/// A stream of inputs, one run of the model each, in the model's own types and shapes.
class Samples {
 public:
  virtual ~Samples() = default;
  /// The next sample, or nothing at the end. Not thread-safe.
  virtual std::optional<Tensors> next() = 0;
  /// How many there are in all, where that is known.
  virtual std::optional<int64_t> count() const = 0;
};

}  // namespace cimc::inline support
