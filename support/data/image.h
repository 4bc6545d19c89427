#pragma once

#include <filesystem>
#include <optional>

#include "support/data/preprocessing.h"
#include "support/tensor.h"

namespace cimc::inline support {

bool is_image_file(const std::filesystem::path& path);

/// Where an input keeps an image's axes. The columns follow the rows.
struct ImageLayout {
  bool planar = false;  // The channels come before the rows.
  size_t row_axis = 0;
  int64_t channels = 0;
};

/// Nothing, unless the shape has three or four axes and 1 or 3 channels, first or last.
std::optional<ImageLayout> image_layout(const Shape& shape);

/// Decodes a JPEG or PNG file, and prepares it as one sample for `input`, with a batch of 1. Where
/// the input's height or width is dynamic, the image decides. An integer input takes pixels as they
/// are, unless there is a scale, a mean or a deviation.
Tensor read_image(const std::filesystem::path& path, const TensorInfo& input,
                  const Preprocessing& preprocessing);

}  // namespace cimc::inline support
