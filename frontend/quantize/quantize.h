#pragma once

#include <optional>
#include <string>

#include "ir/graph.h"
#include "support/tensor.h"

namespace cimc::inline frontend {

/// False for a model that brings its own scales.
bool needs_calibration(const Network& network);

/// A calibration sample and what the float model gave for it.
struct Reference {
  Tensors inputs, outputs;
};

/// Fills in every quantization, weight code and epilogue, with one float pass over `samples`. They
/// may be null if the network needs no calibration, or is for timing only: then the epilogues have
/// their real shapes but arbitrary numbers, and no Conv has codes.
std::optional<Reference> quantize(Network& network, Samples* samples);

/// The quantized network as a serialized ONNX model in standard operators, with the source model's
/// inputs and outputs. ONNX Runtime on it equals the simulator bit for bit.
std::string export_onnx(const Network& network);

}  // namespace cimc::inline frontend
