#pragma once

#include <cstdint>
#include <string>

#include "ir/graph.h"
#include "support/tensor.h"

namespace cimc::inline frontend {

/// The quantized network as a serialized ONNX model in standard operators, with the source model's
/// inputs and outputs. ONNX Runtime on it equals the simulator bit for bit.
std::string export_onnx(const Network& network);

/// The same, with maps of more than `band_elements` computed in bands. Given `weights`, it
/// puts the weights there and has the model take them as inputs, so that a session copies none.
std::string integer_model(const Network& network, int64_t band_elements,
                          Tensors* weights = nullptr);

}  // namespace cimc::inline frontend
