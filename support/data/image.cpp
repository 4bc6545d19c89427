#include "support/data/image.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <leptonica/allheaders.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/files.h"

namespace cimc::inline support {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 28;

/// Leptonica brings twenty libraries, so only a command that reads an image pays to load them.
void* leptonica_symbol(const char* name) {
  static void* const library = dlopen(CIMC_LEPTONICA, RTLD_LAZY);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) {
    throw Error(CIMC_LEPTONICA, "cannot be loaded", "install leptonica to read images");
  }
  return symbol;
}
#define LEPTONICA(function) reinterpret_cast<decltype(&function)>(leptonica_symbol(#function))

/// [rows][cols][channels]
struct Picture {
  int64_t rows = 0, cols = 0, channels = 0;
  std::vector<uint8_t> pixels;
};

Picture decode(const std::filesystem::path& path, int64_t channels) {
  const std::string bytes = read_file(path);
  const auto* data = reinterpret_cast<const l_uint8*>(bytes.data());
  const auto destroy = [free = LEPTONICA(pixDestroy)](Pix* pix) { free(&pix); };
  using Owned = std::unique_ptr<Pix, decltype(destroy)>;
  [[maybe_unused]] static const int quiet = LEPTONICA(setMsgSeverity)(L_SEVERITY_NONE);

  // Leptonica knows more formats than we offer, and hands some of them to other programs.
  l_int32 format = IFF_UNKNOWN, cols = 0, rows = 0;
  LEPTONICA(pixReadHeaderMem)(data, bytes.size(), &format, &cols, &rows, nullptr, nullptr, nullptr);
  if (int64_t{rows} * cols > kMaxPixels) {
    throw Error(path.string(), fmt::format("has over {} pixels", kMaxPixels), "scale it down");
  }
  const bool offered = format == IFF_JFIF_JPEG || format == IFF_PNG;
  const Owned stored(offered ? LEPTONICA(pixReadMem)(data, bytes.size()) : nullptr, destroy);
  const Owned rgb(stored ? LEPTONICA(pixConvertTo32)(stored.get()) : nullptr, destroy);
  if (!rgb) throw Error(path.string(), "is not a whole JPEG or PNG image", "replace or remove it");

  Picture picture{LEPTONICA(pixGetHeight)(rgb.get()), LEPTONICA(pixGetWidth)(rgb.get()), channels};
  picture.pixels.resize(picture.rows * picture.cols * channels);
  uint8_t* out = picture.pixels.data();
  for (const uint32_t word : std::span(LEPTONICA(pixGetData)(rgb.get()), rows * size_t(cols))) {
    const uint8_t red = word >> 24, green = word >> 16, blue = word >> 8;
    if (channels == 1) {
      *out++ = (299 * red + 587 * green + 114 * blue + 500) / 1000;  // ITU-R BT.601 luma.
    } else {
      *out++ = red, *out++ = green, *out++ = blue;
    }
  }
  return picture;
}

/// Scales the columns to `scaled`, keeps the middle `kept` of them, and transposes. The filter is a
/// triangle that widens when it shrinks: bilinear with antialiasing, as training pipelines use.
Picture scale_and_transpose(const Picture& in, int64_t scaled, int64_t kept) {
  Picture out{kept, in.rows, in.channels, std::vector<uint8_t>(kept * in.rows * in.channels)};
  const double step = static_cast<double>(in.cols) / static_cast<double>(scaled);
  const double radius = std::max(step, 1.0);
  const double margin = std::nearbyint(static_cast<double>(scaled - kept) / 2);
  uint8_t* next = out.pixels.data();
  std::vector<float> weights;
  for (int64_t col = 0; col < kept; ++col) {
    const double centre = (margin + static_cast<double>(col) + 0.5) * step;
    const int64_t first = std::max<int64_t>(std::lround(centre - radius), 0);
    const int64_t end = std::min<int64_t>(std::lround(centre + radius), in.cols);
    float total = 0;
    weights.clear();
    for (int64_t i = first; i < end; ++i) {
      total += weights.emplace_back(1 - std::abs(static_cast<double>(i) + 0.5 - centre) / radius);
    }
    for (float& weight : weights) weight /= total;
    for (int64_t row = 0; row < in.rows; ++row) {
      for (int64_t channel = 0; channel < in.channels; ++channel) {
        int64_t at = (row * in.cols + first) * in.channels + channel;
        float sum = 0.5F;
        for (const float weight : weights) {
          sum += weight * static_cast<float>(in.pixels[std::exchange(at, at + in.channels)]);
        }
        *next++ = static_cast<uint8_t>(std::min(sum, 255.0F));
      }
    }
  }
  return out;
}

/// `rows` or `cols` is -1 where the model takes any.
Picture resize(Picture picture, int64_t rows, int64_t cols, const Preprocessing& how) {
  int64_t scaled_rows = picture.rows, scaled_cols = picture.cols;
  const auto scale_by = [&](int64_t to, int64_t from) {
    scaled_rows = std::max<int64_t>(picture.rows * to / from, 1);
    scaled_cols = std::max<int64_t>(picture.cols * to / from, 1);
  };
  if (how.resize > 0) {
    scale_by(how.resize, std::min(picture.rows, picture.cols));
  } else if (rows > 0 && rows * picture.cols >= cols * picture.rows) {
    scale_by(rows, picture.rows);
  } else if (cols > 0) {
    scale_by(cols, picture.cols);
  }
  if (rows < 0) rows = scaled_rows;
  if (cols < 0) cols = scaled_cols;
  if (!how.crop) scaled_rows = rows, scaled_cols = cols;
  if (scaled_rows < rows || scaled_cols < cols) {
    throw Error(fmt::format("--resize {}", how.resize),
                fmt::format("leaves {}x{} pixels, and the model takes {}x{}", scaled_rows,
                            scaled_cols, rows, cols),
                "resize to at least the input's size");
  }
  if (std::max(rows, picture.rows) * cols > kMaxPixels) {
    throw Error("an image", fmt::format("would grow past {} pixels", kMaxPixels), "resize less");
  }
  if (std::array{rows, cols, scaled_rows, scaled_cols} ==
      std::array{picture.rows, picture.cols, picture.rows, picture.cols}) {
    return picture;
  }
  return scale_and_transpose(scale_and_transpose(picture, scaled_cols, cols), scaled_rows, rows);
}

float for_channel(const std::vector<float>& values, int64_t channel, float otherwise) {
  return values.empty() ? otherwise : values[values.size() == 1 ? 0 : channel];
}

}  // namespace

bool is_image_file(const std::filesystem::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png";
}

Tensor read_image(const std::filesystem::path& path, const TensorInfo& input,
                  const Preprocessing& how) {
  const size_t rank = input.shape.size();
  const auto is_channels = [&](size_t axis) {
    return (rank == 3 || rank == 4) && (input.shape[axis] == 1 || input.shape[axis] == 3);
  };
  const bool planar = is_channels(rank - 3);
  if (!planar && !is_channels(rank - 1)) {
    throw Error(
        path.string(),
        fmt::format("is an image, but the input '{}' is {}", input.name, to_string(input.shape)),
        "give arrays, or a --shape with 1 or 3 channels");
  }
  const size_t row_axis = rank - (planar ? 2 : 3);
  const int64_t channels = input.shape[rank - (planar ? 3 : 1)];
  for (const auto* values : {&how.mean, &how.deviation}) {
    if (values->size() > 1 && std::ssize(*values) != channels) {
      throw Error(values == &how.mean ? "--mean" : "--std",
                  fmt::format("has {} values for {} channels", values->size(), channels),
                  "give one, or one for each channel");
    }
  }
  const Picture picture =
      resize(decode(path, channels), input.shape[row_axis], input.shape[row_axis + 1], how);

  Shape shape = input.shape;
  if (rank == 4) shape[0] = 1;
  shape[row_axis] = picture.rows;
  shape[row_axis + 1] = picture.cols;
  Tensor tensor = Tensor::zeros(DType::kFloat32, shape);
  const std::span<float> out = tensor.as<float>();
  const bool raw = !is_float(input.type) && how.mean.empty() && how.deviation.empty();
  const float scale = raw ? 1 : how.scale;
  const int64_t pixels = picture.rows * picture.cols;
  for (int64_t c = 0; c < channels; ++c) {
    const int64_t from = how.bgr ? channels - 1 - c : c;
    const float mean = for_channel(how.mean, c, 0), deviation = for_channel(how.deviation, c, 1);
    for (int64_t i = 0; i < pixels; ++i) {
      const auto pixel = static_cast<float>(picture.pixels[i * channels + from]);
      out[planar ? c * pixels + i : i * channels + c] = (pixel * scale - mean) / deviation;
    }
  }
  if (!is_float(input.type)) {
    for (float& value : out) value = std::nearbyint(value);
  }
  return tensor;
}

}  // namespace cimc::inline support
