#pragma once

// JPEG and PNG files, by way of ImageMagick.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

struct _Image;  // NOLINT(bugprone-reserved-identifier): ImageMagick's name.

namespace cimc::inline support {

struct PictureSize {
  int64_t rows = 0, cols = 0;
  bool operator==(const PictureSize&) const = default;
};

class Picture {
 public:
  /// Upright, as its EXIF orientation has it, and without transparency.
  explicit Picture(const std::filesystem::path& path);

  PictureSize size() const;

  /// The level of white: 255, or 65535 in a 16-bit file.
  float white() const { return white_; }

  /// Bilinear with antialiasing, as training pipelines resize.
  void resize(PictureSize size);

  /// The whole levels of the middle of the picture, as [rows][cols][red, green, blue].
  std::vector<float> centre(PictureSize size) const;

 private:
  struct Destroy {
    void operator()(_Image* image) const;
  };
  std::filesystem::path path_;
  std::unique_ptr<_Image, Destroy> image_;
  float white_ = 0;
};

}  // namespace cimc::inline support
