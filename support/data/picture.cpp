#include "support/data/picture.h"

#include <MagickCore/MagickCore.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "support/error.h"
#include "support/files.h"

namespace cimc::inline support {
namespace {

constexpr int64_t kMaxPixels = int64_t{1} << 28;

/// Collects the errors and warnings of calls to ImageMagick.
class Complaints {
 public:
  Complaints() {
    [[maybe_unused]] static const bool started = (MagickCoreGenesis(nullptr, MagickFalse), true);
    info_.reset(AcquireExceptionInfo());
  }

  ExceptionInfo* get() const { return info_.get(); }

  /// libjpeg only warns where it makes up pixels, as it does of stray bytes that harm nothing.
  bool lost_pixels() const {
    constexpr std::string_view kLosses[] = {"remature end", "bad Huffman code",
                                            "bad arithmetic code", "instead of RST"};
    auto* all = static_cast<LinkedListInfo*>(info_->exceptions);
    for (size_t i = 0; i < GetNumberOfElementsInLinkedList(all); ++i) {
      const auto* one = static_cast<const ExceptionInfo*>(GetValueFromLinkedList(all, i));
      const std::string_view whole = one->reason, reason = whole.substr(0, whole.find('`'));
      const auto is_named = [&](std::string_view loss) { return reason.contains(loss); };
      if (one->severity >= ErrorException || std::ranges::any_of(kLosses, is_named)) return true;
    }
    return false;
  }

 private:
  std::unique_ptr<ExceptionInfo, decltype(&DestroyExceptionInfo)> info_{nullptr,
                                                                        DestroyExceptionInfo};
};

void check_size(const std::filesystem::path& path, PictureSize size, std::string_view verb,
                std::string_view remedy) {
  if (size.rows <= kMaxPixels / std::max<int64_t>(size.cols, 1)) return;
  throw Error(path.string(), fmt::format("{} over {} pixels", verb, kMaxPixels), remedy);
}

}  // namespace

void Picture::Destroy::operator()(Image* image) const { DestroyImageList(image); }

Picture::Picture(const std::filesystem::path& path) : path_(path) {
  const std::string bytes = read_file(path);
  const Complaints complaints;
  const auto take = [&](Image* image) {
    image_.reset(image);
    if (image != nullptr && !complaints.lost_pixels()) return;
    throw Error(path.string(), "is not a whole JPEG or PNG image", "replace or remove it");
  };

  // ImageMagick knows more formats than we offer, and hands some of them to other programs.
  const std::unique_ptr<ImageInfo, decltype(&DestroyImageInfo)> how(AcquireImageInfo(),
                                                                    DestroyImageInfo);
  CopyMagickString(how->magick, bytes.starts_with("\x89PNG") ? "PNG" : "JPEG", MagickPathExtent);
  fmt::format_to(how->filename, "{}:", how->magick);
  take(PingBlob(how.get(), bytes.data(), bytes.size(), complaints.get()));
  check_size(path, size(), "has", "scale it down");
  take(BlobToImage(how.get(), bytes.data(), bytes.size(), complaints.get()));

  white_ = std::exp2(std::max(static_cast<float>(image_->depth), 8.0F)) - 1;
  image_->alpha_trait = UndefinedPixelTrait;
  if (image_->colorspace == CMYKColorspace) {
    TransformImageColorspace(image_.get(), sRGBColorspace, complaints.get());
  }
  if (image_->orientation > TopLeftOrientation) {
    take(AutoOrientImage(image_.get(), image_->orientation, complaints.get()));
  }
}

PictureSize Picture::size() const {
  return {static_cast<int64_t>(image_->rows), static_cast<int64_t>(image_->columns)};
}

void Picture::resize(PictureSize size) {
  if (size == this->size()) return;
  check_size(path_, size, "would be resized to", "resize less, or give --no-crop");
  image_.reset(ResizeImage(image_.get(), size.cols, size.rows, TriangleFilter, Complaints().get()));
  if (!image_) throw std::bad_alloc();
}

std::vector<float> Picture::centre(PictureSize size) const {
  // Halves go to the even side, as in torchvision.
  const auto margin = [](int64_t spare) { return std::lrint(static_cast<double>(spare) / 2); };
  std::vector<float> levels(size.rows * size.cols * 3);
  if (ExportImagePixels(image_.get(), margin(this->size().cols - size.cols),
                        margin(this->size().rows - size.rows), size.cols, size.rows, "RGB",
                        FloatPixel, levels.data(), Complaints().get()) == MagickFalse) {
    throw std::bad_alloc();
  }
  for (float& level : levels) level = std::floor(level * white_ + 0.5F);
  return levels;
}

}  // namespace cimc::inline support
