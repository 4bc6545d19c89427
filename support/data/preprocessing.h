#pragma once

#include <cstdint>
#include <vector>

namespace cimc::inline support {

/// How an image file becomes a model's input: resized, cropped at the centre, then
/// (pixel * scale - mean) / deviation.
struct Preprocessing {
  int64_t resize = 0;  // The shorter side before cropping; 0 just covers the crop.
  bool crop = true;    // Otherwise the image is stretched to the input's size.
  bool bgr = false;
  float scale = 0;  // 0 takes white to 1 at any depth. NaN: not known, so images are refused.
  std::vector<float> mean, deviation;  // None, one, or one for each channel of the input.
};

}  // namespace cimc::inline support
