#pragma once

#include <cstdint>

#include "frontend/float_graph.h"

namespace cimc::inline frontend {

/// Makes an imported network ready to be calibrated and quantized. Bytes at its edges become their
/// own codes, and a copy gathers phases that could not share a scale otherwise.
FloatNetwork prepare(FloatNetwork network);

/// How well the scales that a model lacks can be found without data, from best to worst.
enum class ScalesWithoutData : uint8_t { kBounded, kEstimated, kUnknown };
ScalesWithoutData scales_without_data(const FloatNetwork& network);

}  // namespace cimc::inline frontend
