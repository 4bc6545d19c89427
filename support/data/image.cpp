#include "support/data/image.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/data/picture.h"
#include "support/error.h"
#include "support/files.h"

namespace cimc::inline support {
namespace {

struct Framing {
  PictureSize scaled, kept;
};

/// A side of `input` is -1 where the model takes any.
Framing frame(PictureSize picture, PictureSize input, const Preprocessing& how) {
  const auto scaled_by = [&](int64_t to, int64_t from) {
    return PictureSize{std::max<int64_t>(picture.rows * to / from, 1),
                       std::max<int64_t>(picture.cols * to / from, 1)};
  };
  PictureSize scaled = picture;
  if (how.resize > 0) {
    scaled = scaled_by(how.resize, std::min(picture.rows, picture.cols));
  } else if (input.rows > 0 && input.rows * picture.cols >= input.cols * picture.rows) {
    scaled = scaled_by(input.rows, picture.rows);
  } else if (input.cols > 0) {
    scaled = scaled_by(input.cols, picture.cols);
  }
  const PictureSize kept{input.rows < 0 ? scaled.rows : input.rows,
                         input.cols < 0 ? scaled.cols : input.cols};
  if (!how.crop) return {kept, kept};
  if (scaled.rows < kept.rows || scaled.cols < kept.cols) {
    throw Error(fmt::format("--resize {}", how.resize),
                fmt::format("leaves {}x{} pixels, and the model takes {}x{}", scaled.rows,
                            scaled.cols, kept.rows, kept.cols),
                "resize to at least the input's size");
  }
  return {scaled, kept};
}

void check_normalization(const std::filesystem::path& path, int64_t channels,
                         const Preprocessing& how) {
  if (std::isnan(how.scale)) {
    throw Error(path.string(),
                "is an image, and the arrays that calibrated the program do not show how pixels "
                "are normalized",
                "compile with --mean and --std (--mean 0 if pixels span 0 to 1), or give arrays");
  }
  for (const auto* values : {&how.mean, &how.deviation}) {
    if (values->size() > 1 && std::ssize(*values) != channels) {
      throw Error(values == &how.mean ? "--mean" : "--std",
                  fmt::format("has {} values for {} channels", values->size(), channels),
                  "give one, or one for each channel");
    }
  }
}

float pixel_scale(float white, DType type, const Preprocessing& how) {
  if (how.scale != 0) return how.scale;
  if (is_float(type) || !how.mean.empty() || !how.deviation.empty()) return 1 / white;
  return byte_size(type) == 1 ? 255 / white : 1;
}

float for_channel(const std::vector<float>& values, int64_t channel, float otherwise) {
  return values.empty() ? otherwise : values[values.size() == 1 ? 0 : channel];
}

/// ITU-R BT.601.
float luma(const float* rgb) {
  return std::floor(0.299F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2] + 0.5F);
}

}  // namespace

bool is_image_file(const std::filesystem::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
}

std::optional<ImageLayout> image_layout(const Shape& shape) {
  const size_t rank = shape.size();
  if (rank != 3 && rank != 4) return std::nullopt;
  const auto is_channels = [&](size_t axis) { return shape[axis] == 1 || shape[axis] == 3; };
  if (is_channels(rank - 3)) return ImageLayout{true, rank - 2, shape[rank - 3]};
  if (is_channels(rank - 1)) return ImageLayout{false, rank - 3, shape[rank - 1]};
  return std::nullopt;
}

Tensor read_image(const std::filesystem::path& path, const TensorInfo& input,
                  const Preprocessing& how) {
  const std::optional<ImageLayout> layout = image_layout(input.shape);
  if (!layout) {
    throw Error(
        path.string(),
        fmt::format("is an image, but the input '{}' is {}", input.name, to_string(input.shape)),
        "give arrays, or a --shape with 1 or 3 channels");
  }
  const auto [planar, row_axis, channels] = *layout;
  Picture picture(path);
  check_normalization(path, channels, how);
  const auto [scaled, kept] =
      frame(picture.size(), {input.shape[row_axis], input.shape[row_axis + 1]}, how);
  picture.resize(scaled);
  const std::vector<float> rgb = picture.centre(kept);

  Shape shape = input.shape;
  if (shape.size() == 4) shape[0] = 1;
  shape[row_axis] = kept.rows;
  shape[row_axis + 1] = kept.cols;
  Tensor tensor = Tensor::zeros(DType::kFloat32, shape);
  const std::span<float> out = tensor.as<float>();
  const float scale = pixel_scale(picture.white(), input.type, how);
  const int64_t pixels = kept.rows * kept.cols;
  for (int64_t c = 0; c < channels; ++c) {
    const int64_t from = how.bgr ? channels - 1 - c : c;
    const float mean = for_channel(how.mean, c, 0), deviation = for_channel(how.deviation, c, 1);
    for (int64_t i = 0; i < pixels; ++i) {
      const float level = channels == 1 ? luma(&rgb[3 * i]) : rgb[3 * i + from];
      out[planar ? c * pixels + i : i * channels + c] = (level * scale - mean) / deviation;
    }
  }
  if (!is_float(input.type)) {
    // An int8 input holds the levels less 128, as TensorFlow Lite's models have it.
    const bool is_shifted = input.type == DType::kInt8 && how.mean.empty() && how.deviation.empty();
    for (float& value : out) value = std::nearbyint(value) + (is_shifted ? INT8_MIN : 0);
  }
  return tensor;
}

}  // namespace cimc::inline support
