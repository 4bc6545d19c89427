#include "frontend/quantize/margins.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "frontend/quantize/channels.h"

namespace cimc::inline frontend {
namespace {

/// A channel covers `factor` times its own extreme, plus `share` times what is usual among
/// channels that matter as much as it does.
struct Margin {
  double factor = 1, share = 0;
};
constexpr std::array kFactors{1.0, 1.1, 1.25, 1.5, 2.0};
constexpr std::array kShares{0.0, 0.06, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0};
/// With one sample there is nothing to test a margin on. The share is for a channel of one pixel,
/// which shows next to nothing of its range, and shrinks with more.
constexpr Margin kBlindMargin{1.25, 4};
/// The least margin. Its factor passes 1 by more where there are few samples, or few pixels.
constexpr double kForFewSamples = 0.3, kForFewPixels = 1, kLeastShare = 0.2;
/// A peak that is clipped takes about kPeakSize * pixels^kPeakGrowth elements with it.
constexpr double kPeakSize = 2, kPeakGrowth = 0.3;
/// A value's widest channel is about this many times as wide as its usual one.
constexpr double kWidestOverUsual = 3;
/// A channel in smaller units than the others borrows no more from them than this.
constexpr double kUsualOverAlike = 3;
/// An extreme is an outlier if it is this many times those of all other samples.
constexpr double kOutlier = 2;

/// One side of each channel, measured from zero.
class Extremes {
 public:
  Extremes(std::vector<double> extremes, const std::vector<ErrorWeights>& weights)
      : extremes_(std::move(extremes)), widest_(std::ranges::max(extremes_)) {
    double weighted = 0;
    for (size_t c = 0; c < weights.size(); ++c) {
      weighted += weights[c].clipping * square(extremes_[c]) / static_cast<double>(weights.size());
    }
    for (const ErrorWeights& channel : weights) {
      const double alike = channel.clipping > 0 ? std::sqrt(weighted / channel.clipping) : widest_;
      const double usual = std::sqrt(std::min(alike, widest_) * widest_ / kWidestOverUsual);
      usual_.push_back(std::min(usual, kUsualOverAlike * alike));
    }
  }

  double seen(size_t c) const { return extremes_[c]; }
  double widest() const { return widest_; }
  double covered(size_t c, Margin margin) const {
    return margin.factor * extremes_[c] + margin.share * usual_[c];
  }

 private:
  std::vector<double> extremes_;
  double widest_;
  std::vector<double> usual_;
};

/// What a margin costs for each unit of a channel's weights.
struct Prices {
  double clipping = 0;  // For a peak that passes the span by 1.
  double rounding = 0;  // For a span of 1.
};

Margin best_margin(const Extremes& all, const Extremes& held_out,
                   const std::vector<ErrorWeights>& weights, Margin least, double ceiling,
                   Prices prices) {
  Margin best = least;
  double least_loss = std::numeric_limits<double>::infinity();
  for (const double factor : kFactors) {
    for (const double share : kShares) {
      const Margin margin{least.factor * factor, least.share + share};
      double loss = 0;
      for (size_t c = 0; c < weights.size(); ++c) {
        // Nothing would have covered a peak beyond the ceiling that the other samples give.
        const double clipped =
            std::min(all.seen(c), least.factor * held_out.widest()) - held_out.covered(c, margin);
        loss += weights[c].clipping * prices.clipping * square(std::max(clipped, 0.0)) +
                weights[c].rounding * prices.rounding *
                    square(std::min(all.covered(c, margin), ceiling));
      }
      if (loss < least_loss) {
        least_loss = loss;
        best = margin;
      }
    }
  }
  return best;
}

}  // namespace

Spans expected_spans(const std::vector<ChannelStatistics>& channels,
                     const std::vector<ErrorWeights>& weights, const Extent& extent,
                     int64_t samples) {
  const auto pixels = static_cast<double>(extent.images * extent.rows * extent.cols);
  const auto count = static_cast<double>(samples);
  const double peak_share = kPeakSize * std::pow(pixels, kPeakGrowth) / pixels / count;
  const Margin least{
      1 + kForFewSamples / std::sqrt(count) + kForFewPixels / std::pow(count * pixels, 0.25),
      kLeastShare};
  const bool is_signed = std::ranges::any_of(channels, [](auto& c) { return c.span.low < 0; });
  const double codes = UINT8_MAX / (is_signed ? std::sqrt(2.0) : 1);
  const Prices prices{.clipping = peak_share, .rounding = 1 / square(codes) / 12};

  const Margin blind{kBlindMargin.factor, kBlindMargin.share / std::sqrt(pixels)};

  Spans spans(channels.size());
  for (const auto& [end, sign] : {std::pair{&Span::low, -1.0}, {&Span::high, 1.0}}) {
    const auto side = [&](Span ChannelStatistics::* span) {
      std::vector<double> extremes;
      for (const auto& channel : channels)
        extremes.push_back(std::max(sign * (channel.*span.*end), 0.0));
      return Extremes(std::move(extremes), weights);
    };
    const Extremes all = side(&ChannelStatistics::span);
    const Extremes held_out = side(&ChannelStatistics::runner_up);
    // No channel goes far past the widest, and not at all where one sample made that an outlier.
    const double ceiling =
        std::clamp(kOutlier * held_out.widest(), all.widest(), least.factor * all.widest());
    const Margin margin =
        samples == 1 ? blind : best_margin(all, held_out, weights, least, ceiling, prices);
    for (size_t c = 0; c < channels.size(); ++c) {
      spans[c].*end = static_cast<float>(sign * std::min(all.covered(c, margin), ceiling));
    }
  }
  return spans;
}

}  // namespace cimc::inline frontend
