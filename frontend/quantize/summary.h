#pragma once

#include <span>

#include "frontend/quantize/span.h"
#include "support/range.h"

namespace cimc::inline frontend {

/// One channel of one sample.
struct Summary {
  Span span = Span::none();
  double mean = 0, power = 0;

  /// Numbers whose squares overflow count as infinite: exporters write them for it.
  bool is_finite() const { return power < std::numeric_limits<float>::max(); }
};

/// Adds some `rows` of NCHW elements to the summaries of channels that have `pixels` in all.
void summarize(std::span<const float> elements, const Extent& extent, Range rows, int64_t pixels,
               std::span<Summary> channels);

}  // namespace cimc::inline frontend
