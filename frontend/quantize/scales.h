#pragma once

#include "frontend/quantize/sensitivity.h"

namespace cimc::inline frontend {

/// What each channel of an output covers, where all of them together have shown `span`.
Span common_span(Span span, int32_t bytes);

/// The scales and zero point with the least noise. They cover nothing beyond `bounds`.
Quantization choose_quantization(const Sensitivity& needs, const Spans& bounds, int32_t bytes);

}  // namespace cimc::inline frontend
