#pragma once

#include <filesystem>

#include "support/data/preprocessing.h"
#include "support/tensor.h"

namespace cimc::inline support {

bool is_image_file(const std::filesystem::path& path);

/// Decodes a JPEG or PNG file, and prepares it as one sample for `input`, with a batch of 1. The
/// input has 1 or 3 channels, first or last. Where its height or width is dynamic, the image
/// decides. An integer input takes pixels as they are, unless there is a mean or a deviation.
Tensor read_image(const std::filesystem::path& path, const TensorInfo& input,
                  const Preprocessing& preprocessing);

}  // namespace cimc::inline support
