#pragma once

#include <set>
#include <string>
#include <vector>

#include "frontend/export/bands.h"
#include "frontend/float_graph.h"
#include "ir/graph.h"
#include "support/onnx/session.h"

namespace cimc::inline frontend {

/// The fused network as a float ONNX model with taps. It borrows the weights.
struct FloatModel {
  /// A tap on an NCHW tensor. A value that is computed in bands has one for each.
  struct Probe {
    std::string name;
    ValueRef value;
    bool argument = false;  // It is the input of the function that makes the value.
    Extent extent;          // Of the tensor,
    Range rows;             // and those of its rows that no other probe shows.
  };

  std::string bytes;
  std::vector<Probe> probes;
  TensorViews initializers;  // For the Session's options.
  TensorViews weights;       // Further inputs of each run.
};

/// Its probes show every value but the constants.
FloatModel float_model(const FloatNetwork& network, int64_t band_elements = kBandElements);

/// Its probes show the error that a reader makes if what it reads is rounded as in `quantized`, and
/// all else is exact. They are on the outputs of `layers`, and on the values that host steps make.
/// The model's outputs have the rounding of the values that they come from, and no other.
FloatModel rounding_model(const FloatNetwork& network, const Network& quantized,
                          const std::set<ValueRef>& layers);

}  // namespace cimc::inline frontend
