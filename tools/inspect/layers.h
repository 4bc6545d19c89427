#pragma once

// A program's layers as users know them: by name, and in real numbers.

#include <cstdint>
#include <string>
#include <vector>

#include "machine/format/program.h"

namespace cimc::inline tools {

/// In order, and each once. A word is a layer's name, its tensor's name, its number, or a shell
/// pattern for either name. One that matches nothing is an Error.
std::vector<int64_t> find_layers(const DebugInfo& debug, const std::vector<std::string>& words);

/// The real values of a layer's codes, in their order.
Tensor dequantize(const DebugInfo::Layer& layer, const Tensor& codes);

/// For each of a layer's codes, the index of the same value in its twin in the source model.
std::vector<int64_t> source_indices(const DebugInfo::Layer& layer);

/// The real values, in the twin's shape if the layer makes all of one, and otherwise channels-last.
Tensor layer_tensor(const DebugInfo::Layer& layer, const Tensor& codes);

/// "rows 0:8 cols 0:56 channels 0:64"
std::string to_string(const Box& box);
std::string to_string(Range range);

}  // namespace cimc::inline tools
