#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"
#include "support/onnx/session.h"

namespace cimc::inline frontend {

/// The fused network as a float ONNX model that shows every value. It borrows the weights.
struct FloatModel {
  /// A tap on an NCHW tensor.
  struct Probe {
    std::string name;
    const Graph* graph = nullptr;
    ValueId value = 0;
    bool argument = false;  // It is the input of the function that makes the value.
  };

  std::string bytes;
  std::vector<Probe> probes;
  TensorViews initializers;  // For the Session's options.
  TensorViews weights;       // Further inputs of each run.
};

FloatModel float_model(const Network& network);

}  // namespace cimc::inline frontend
