#include "support/data/pixel_levels.h"

#include <algorithm>
#include <ranges>
#include <span>

namespace cimc::inline support {
namespace {

using Channel = PixelLevels::Channel;

constexpr size_t kLevels = 256;
constexpr float kWhite = kLevels - 1;

/// Of pixels from 0 to 1. It has one value for all channels, or one for each.
struct Normalization {
  std::vector<float> mean, deviation;
  bool bgr = false;

  bool suits(std::span<const Channel> channels) const {
    return mean.size() == 1 || mean.size() == channels.size();
  }

  /// The 8-bit level that gives `value`.
  float level(size_t channel, float value) const {
    return kWhite * (value * deviation[channel % deviation.size()] + mean[channel % mean.size()]);
  }
};

std::vector<Normalization> conventions() {
  constexpr float kOne = 1 / kWhite;
  return {
      {{0}, {1}},
      {{0}, {kOne}},
      {{0.5}, {0.5}},
      {{128 * kOne}, {kOne}},
      {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}},        // torchvision's ImageNet.
      {{0.406, 0.456, 0.485}, {0.225, 0.224, 0.229}, true},  // The same, blue first.
      {{103.939F * kOne, 116.779F * kOne, 123.68F * kOne}, {kOne}, true},  // Caffe's and Keras's.
  };
}

/// Every value is that of a whole level, and some levels are neighbours.
bool has_whole_levels(std::span<const Channel> channels, const Normalization& guess) {
  constexpr float kSlack = 0.15F;  // Enough for float16.
  for (const auto& [c, channel] : std::views::enumerate(channels)) {
    const auto is_level = [&](float value) {
      const float level = guess.level(c, value);
      return std::abs(level - std::clamp(std::round(level), 0.0F, kWhite)) < kSlack;
    };
    const auto are_neighbours = [&](float low, float high) {
      return std::round(guess.level(c, high)) - std::round(guess.level(c, low)) == 1;
    };
    if (channel.levels.size() > kLevels || !is_level(channel.least) || !is_level(channel.most) ||
        !std::ranges::all_of(channel.levels, is_level) ||
        std::ranges::adjacent_find(channel.levels, are_neighbours) == channel.levels.end()) {
      return false;
    }
  }
  return true;
}

/// Resizing in float leaves no whole levels, but still comes near to black and to white.
bool spans_black_to_white(std::span<const Channel> channels, const Normalization& guess) {
  constexpr float kSlack = 4;
  return std::ranges::all_of(std::views::iota(size_t{0}, channels.size()), [&](size_t c) {
    return std::abs(guess.level(c, channels[c].least)) <= kSlack &&
           std::abs(guess.level(c, channels[c].most) - kWhite) <= kSlack;
  });
}

/// Takes each channel's least value for black, and its greatest for white.
Normalization from_extremes(std::span<const Channel> channels) {
  Normalization guess;
  for (const Channel& channel : channels) {
    guess.deviation.push_back(1 / (channel.most - channel.least));
    guess.mean.push_back(-channel.least * guess.deviation.back());
  }
  return guess;
}

/// The firmest evidence is tried first.
std::optional<Normalization> infer(std::span<const Channel> channels, bool bgr) {
  const auto sole_convention = [&](auto fits) -> std::optional<Normalization> {
    std::vector<Normalization> left = conventions();
    std::erase_if(left, [&](auto& one) { return !one.suits(channels) || !fits(channels, one); });
    return left.size() == 1 ? std::optional(left[0]) : std::nullopt;
  };
  if (auto convention = sole_convention(has_whole_levels)) return convention;
  if (const Normalization own = from_extremes(channels); has_whole_levels(channels, own)) {
    // Photographs hold more red than blue, so the other order of means leaves the colours in doubt.
    const bool in_doubt = !bgr && kWhite * (own.mean.back() - own.mean.front()) > 1;
    return in_doubt ? std::nullopt : std::optional(own);
  }
  return sole_convention(spans_black_to_white);
}

}  // namespace

void PixelLevels::add(const Tensor& images) {
  if (images.type != DType::kFloat32) return add(cast(images, DType::kFloat32));
  constexpr size_t kLooks = 2048;  // For levels, in each channel of each image.
  const size_t pixels = images.shape[layout_.row_axis] * images.shape[layout_.row_axis + 1];
  const size_t step = layout_.planar ? 1 : channels_.size();
  for (const auto image : images.as<float>() | std::views::chunk(pixels * channels_.size())) {
    for (const auto& [c, channel] : std::views::enumerate(channels_)) {
      const float* values = &image[layout_.planar ? c * pixels : c];
      float least = channel.least, most = channel.most;
      for (size_t i = 0; i < pixels; ++i) {
        least = std::min(least, values[i * step]);
        most = std::max(most, values[i * step]);
      }
      channel.least = least;
      channel.most = most;
      std::vector<float>& levels = channel.levels;
      for (size_t i = 0; i < pixels && levels.size() <= kLevels; i += pixels / kLooks + 1) {
        const auto at = std::ranges::lower_bound(levels, values[i * step]);
        if (at == levels.end() || *at != values[i * step]) levels.insert(at, values[i * step]);
      }
    }
  }
}

Preprocessing PixelLevels::normalize_alike(Preprocessing how) const {
  if (const std::optional<Normalization> found = infer(channels_, how.bgr)) {
    how.mean = found->mean;
    how.deviation = found->deviation;
    how.bgr |= found->bgr;
  } else {
    how.scale = NAN;
  }
  return how;
}

}  // namespace cimc::inline support
