#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/tensor.h"

namespace cimc::inline support {

/// A tensor whose bytes belong to someone else.
struct TensorView {
  DType type = DType::kFloat32;
  Shape shape;
  std::span<const std::byte> bytes;

  static TensorView of(const Tensor& tensor) { return {tensor.type, tensor.shape, tensor.bytes}; }
  Tensor copy() const { return {type, shape, {bytes.begin(), bytes.end()}}; }
};
using TensorViews = std::map<std::string, TensorView, std::less<>>;

/// A node of this operator shows its input to `Session::run`'s visitor, under the node's name.
/// Unlike an output, the tensor is seen while it is in cache, and is not kept until the run ends.
inline constexpr const char* kTapDomain = "cimc";
inline constexpr const char* kTapOperator = "Tap";

struct SessionOptions {
  std::string where;      // Names the model in errors.
  bool optimize = false;  // Lets ONNX Runtime rewrite the graph: faster, but not bit for bit.
  bool taps = false;      // Whether the model may have any.
  int threads = 1;
  /// The data of initializers that the model marks as external without naming a file. This saves
  /// serializing and parsing them. They must outlive the session.
  TensorViews initializers;
};

/// Runs an ONNX model with ONNX Runtime. It never reads a file: external data is refused.
class Session {
 public:
  Session(std::string_view model_bytes, const SessionOptions& options);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// The outputs that are tensors, as ONNX Runtime infers them. An unknown rank shows as rank 0.
  std::vector<TensorInfo> outputs() const;

  /// Takes the model's inputs from `tensors` by name, and gives all its outputs. Thread-safe.
  Tensors run(const Tensors& tensors) const;

  /// The same without copies, and with taps. A tensor's bytes last only until `visit` returns.
  using Visitor = std::function<void(const std::string& name, const TensorView& output)>;
  void run(const TensorViews& tensors, const Visitor& visit) const;

  /// The most memory that the runs so far have held together. Call it while none is under way.
  int64_t peak_run_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cimc::inline support
