#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "support/tensor.h"

namespace cimc {

struct SessionOptions {
  std::string where;      // Names the model in errors.
  bool optimize = false;  // Lets ONNX Runtime rewrite the graph: faster, but not bit for bit.
  int threads = 1;
};

/// Runs an ONNX model with ONNX Runtime. It never reads a file: external data is refused.
class Session {
 public:
  Session(std::string_view model_bytes, const SessionOptions& options);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Takes the model's inputs from `tensors` by name, and gives all its outputs. Thread-safe.
  Tensors run(const Tensors& tensors) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cimc
