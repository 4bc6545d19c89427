#pragma once

// Inputs are often bytes in disguise: pixels, scaled and shifted. Finding their grid lets them go
// in without loss, where rounding them again is often the largest noise in the whole network.

#include <optional>
#include <span>
#include <vector>

#include "support/arithmetic.h"

namespace cimc::inline frontend {

/// The distinct numbers of a tensor, for as long as 8 bits could code them. A few channels, such as
/// colours, are kept apart.
class Levels {
 public:
  Levels() = default;
  /// Of finite NCHW elements.
  Levels(std::span<const float> elements, const Extent& extent);

  void merge(const Levels& other);

  /// Codes that hit every level, if the levels are evenly spaced. Exact zeros may lie off the grid,
  /// as padding does.
  std::optional<Quantization> grid(int64_t channels) const;

 private:
  bool too_many_ = false;
  std::vector<std::vector<float>> sets_;  // Sorted.
};

/// Puts origins that are one whole number into `zero`, where any layer can read them. Gives nothing
/// if an origin is no 8-bit code.
std::optional<Quantization> with_origins(std::vector<float> scale, std::vector<float> origin);

}  // namespace cimc::inline frontend
