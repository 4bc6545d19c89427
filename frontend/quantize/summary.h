#pragma once

#include <span>

#include "frontend/quantize/span.h"
#include "support/range.h"

namespace cimc::inline frontend {

/// One channel of one sample.
struct Summary {
  Span span = Span::none();
  double mean = 0, power = 0;

  /// The largest floats count as infinite, and so does a mask whose square overflows: exporters
  /// write them for infinity. Other numbers may be huge and still vary as features do.
  bool is_finite() const {
    constexpr double kHuge = 1e19, kLargest = 1e36;
    const bool is_mask = span.low < -kHuge && span.high < kHuge;
    return power < kLargest * kLargest && span.high < kLargest && span.low > -kLargest && !is_mask;
  }
};

/// Adds some `rows` of NCHW elements to the summaries of channels that have `pixels` in all.
void summarize(std::span<const float> elements, const Extent& extent, Range rows, int64_t pixels,
               std::span<Summary> channels);

}  // namespace cimc::inline frontend
