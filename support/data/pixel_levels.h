#pragma once

#include <cmath>
#include <vector>

#include "support/data/image.h"

namespace cimc::inline support {

/// The values in arrays that may have been images, which show how their pixels were normalized.
class PixelLevels {
 public:
  struct Channel {
    float least = INFINITY, most = -INFINITY;
    std::vector<float> levels;  // Sorted. Of a spread of the pixels, until there are too many.
  };

  explicit PixelLevels(ImageLayout layout) : layout_(layout), channels_(layout.channels) {}

  void add(const Tensor& images);

  /// `how` with the normalization that the arrays had, or with a scale of NaN if they do not tell.
  Preprocessing normalize_alike(Preprocessing how) const;

 private:
  ImageLayout layout_;
  std::vector<Channel> channels_;
};

}  // namespace cimc::inline support
