#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "support/tensor.h"

namespace cimc::inline support {

/// Reads a serialized TensorProto, the .pb of ONNX test data. Gives its name too.
std::pair<std::string, Tensor> read_tensor_proto(const std::filesystem::path& path);

}  // namespace cimc::inline support
