#pragma once

#include "frontend/quantize/demand.h"

namespace cimc::inline frontend {

/// The scales and zero point with the least noise. They cover nothing beyond `reach`.
Quantization choose_quantization(const Demand& demand, const Spans& reach, int32_t bytes);

}  // namespace cimc::inline frontend
