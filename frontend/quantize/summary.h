#pragma once

#include <span>
#include <vector>

#include "frontend/quantize/span.h"
#include "support/arithmetic.h"

namespace cimc::inline frontend {

/// One channel of one sample. Its power is finite only if all its elements are.
struct Summary {
  Span span = Span::none();
  double mean = 0, power = 0;
};

/// Of NCHW elements.
std::vector<Summary> summarize(std::span<const float> elements, const Extent& extent);

}  // namespace cimc::inline frontend
