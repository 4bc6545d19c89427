#include "frontend/quantize/margins.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace cimc {
namespace {

/// A channel covers `factor` times its own extreme, plus `share` times what is usual among
/// channels that matter as much as it does.
struct Margin {
  double factor = 1, share = 0;
};
constexpr std::array kFactors{1.0, 1.1, 1.25, 1.5, 2.0};
constexpr std::array kShares{0.0, 0.06, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0};
/// With one sample there is nothing to test a margin on.
constexpr Margin kBlindMargin{1.25, 4};
/// The least factor is 1 plus this, over the root of the number of samples.
constexpr double kLeastMargin = 0.3;
constexpr double kLeastShare = 0.2;
/// A peak that is clipped takes about kPeakSize * pixels^kPeakGrowth elements with it.
constexpr double kPeakSize = 1, kPeakGrowth = 0.3;
constexpr double kUniform = 0;

double square(double x) { return x * x; }

/// One side of a channel, measured from zero.
struct Side {
  double extreme = 0, runner_up = 0;
  Stakes stakes;
};

class MarginSearch {
 public:
  explicit MarginSearch(std::vector<Side> sides) : sides_(std::move(sides)) {
    double weighted = 0;
    for (const Side& side : sides_) {
      widest_ = std::max(widest_, side.extreme);
      weighted += side.stakes.clipping * square(side.extreme) / static_cast<double>(sides_.size());
    }
    for (const Side& side : sides_) {
      const double stake = side.stakes.clipping;
      usual_.push_back(stake > 0 ? std::min(widest_, std::sqrt(weighted / stake)) : widest_);
      if (kUniform > 0)
        usual_.back() = std::pow(usual_.back(), 1 - kUniform) * std::pow(widest_ / 3, kUniform);
    }
  }

  /// `peak_share` is the share of all calibration elements that one clipped peak stands for.
  Margin best(Margin least, double peak_share, double codes) const {
    Margin best = least;
    double least_loss = std::numeric_limits<double>::infinity();
    for (const double factor : kFactors) {
      for (const double share : kShares) {
        const Margin margin{least.factor * factor, least.share + share};
        double loss = 0;
        for (size_t c = 0; c < sides_.size(); ++c) {
          const auto& [extreme, runner_up, stakes] = sides_[c];
          const double clipped = std::max(extreme - covered(c, runner_up, margin), 0.0);
          loss += stakes.clipping * peak_share * square(clipped) +
                  stakes.rounding * square(covered(c, extreme, margin) / codes) / 12;
        }
        if (loss < least_loss) std::tie(least_loss, best) = std::pair(loss, margin);
      }
    }
    return best;
  }

  double covered(size_t c, double extreme, Margin margin) const {
    return std::min(margin.factor * extreme + margin.share * usual_[c], margin.factor * widest_);
  }

 private:
  std::vector<Side> sides_;
  std::vector<double> usual_;
  double widest_ = 0;
};

}  // namespace

Spans expected_spans(const std::vector<ChannelStatistics>& channels,
                     const std::vector<Stakes>& stakes, const Extent& extent, int64_t samples) {
  const auto pixels = static_cast<double>(extent.images * extent.rows * extent.cols);
  const auto count = static_cast<double>(samples);
  const double peak_share = kPeakSize * std::pow(pixels, kPeakGrowth) / pixels / count;
  const Margin least{1 + kLeastMargin / std::sqrt(count), kLeastShare};
  const bool is_signed = std::ranges::any_of(channels, [](auto& c) { return c.span.low < 0; });
  const double codes = UINT8_MAX / (is_signed ? std::sqrt(2.0) : 1);

  Spans spans(channels.size());
  for (const auto& [end, sign] : {std::pair{&Span::low, -1.0}, {&Span::high, 1.0}}) {
    std::vector<Side> sides;
    for (size_t c = 0; c < channels.size(); ++c) {
      sides.push_back({std::max(sign * (channels[c].span.*end), 0.0),
                       std::max(sign * (channels[c].runner_up.*end), 0.0), stakes[c]});
    }
    const MarginSearch search(sides);
    const Margin margin = samples > 1 ? search.best(least, peak_share, codes) : kBlindMargin;
    for (size_t c = 0; c < channels.size(); ++c) {
      spans[c].*end = static_cast<float>(sign * search.covered(c, sides[c].extreme, margin));
    }
  }
  return spans;
}

}  // namespace cimc
