#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "support/tensor.h"

namespace cimc::inline frontend {

/// Builds an ONNX model node by node, and keeps Protobuf out of its users. It makes up every name
/// but those of the model's inputs and outputs.
class ModelWriter {
 public:
  using Name = std::string;
  using Links = std::map<std::string, Name, std::less<>>;  // Outside names to the writer's own.
  struct Attribute {
    std::string_view name;
    std::variant<int64_t, Shape> value;
  };

  ModelWriter(std::string_view name, int64_t opset, std::span<const TensorInfo> inputs,
              std::span<const TensorInfo> outputs);
  ~ModelWriter();

  /// Names made from now on start with `prefix`.
  void set_prefix(std::string_view prefix);

  Name op(std::string_view type, const std::vector<Name>& inputs,
          const std::vector<Attribute>& attributes = {});
  Name cast(const Name& x, DType type) { return op("Cast", {x}, {{"to", int64_t(type)}}); }
  Name reshape(const Name& x, const Shape& shape) { return op("Reshape", {x, ints(shape)}); }
  Name transpose(const Name& x, const Shape& order) {
    return op("Transpose", {x}, {{"perm", order}});
  }

  Name constant(DType type, const Shape& shape, std::span<const std::byte> bytes);
  template <class T>
  Name constant(const std::vector<T>& values, const Shape& shape) {
    return constant(dtype_of(T{}), shape, std::as_bytes(std::span(values)));
  }
  template <class T>
  Name scalar(T value) {
    return constant(std::vector{value}, {});
  }
  Name ints(const Shape& values) { return constant(values, {std::ssize(values)}); }

  /// The same as the default of an input, which hides it from shape inference.
  Name hidden_ints(const Shape& values);

  /// A float32 initializer whose data the Session is given apart from the model.
  Name external(const Shape& shape);
  /// A further input.
  Name extra_input(const Shape& shape, DType type = DType::kFloat32);
  /// Has the Session show `x` as soon as it is made, under the name that this returns.
  Name tap(const Name& x);

  /// Copies in a serialized model, which takes its inputs from `links`. Returns its outputs.
  Links inline_model(std::string_view model_bytes, const Links& links);

  /// The serialized model, which takes its outputs from `links`.
  std::string finish(const Links& links);

 private:
  static constexpr DType dtype_of(float /*unused*/) { return DType::kFloat32; }
  static constexpr DType dtype_of(uint8_t /*unused*/) { return DType::kUint8; }
  static constexpr DType dtype_of(int32_t /*unused*/) { return DType::kInt32; }
  static constexpr DType dtype_of(int64_t /*unused*/) { return DType::kInt64; }

  Name fresh(std::string_view hint);

  struct State;
  std::unique_ptr<State> state_;
};

/// The names of a serialized model's inputs and outputs.
struct ModelLinks {
  std::vector<std::string> inputs, outputs;
};
ModelLinks model_links(std::string_view model_bytes);

}  // namespace cimc::inline frontend
