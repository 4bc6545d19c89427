#include "frontend/quantize/output_meter.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <span>

#include "frontend/quantize/calibrate.h"
#include "frontend/quantize/channels.h"

namespace cimc::inline frontend {
namespace {

/// Masks are -1,000 at the mildest, and lie far below the scores beside them.
constexpr double kMildestMask = -500, kMaskOverScores = 20;
/// A channel that hardly varies is judged as if it had this share of the largest variance.
constexpr double kLeastVariance = 1e-6;
/// A channel with this many times the variance that the samples cause is mostly a fixed pattern.
constexpr double kFixedPattern = 64;

bool is_fixed(const TensorInfo& info) {
  return info.shape.size() > 1 && !std::ranges::contains(info.shape, -1);
}

/// The elements of one output, by channel.
class Elements {
 public:
  Elements(const Tensor& tensor, const TensorInfo& info) : wide_(cast(tensor, DType::kFloat64)) {
    const int64_t size = std::ssize(all());
    channels_ = is_fixed(info) ? std::max<int64_t>(info.shape[1], 1) : 1;
    plane_ =
        std::max<int64_t>(is_fixed(info) && size > 0 ? size / info.shape[0] / channels_ : size, 1);
    double scores = -1;
    for (const double x : all()) scores = x > kMildestMask ? std::max(scores, std::abs(x)) : scores;
    if (scores >= 0) masked_below_ = std::min(kMildestMask, -kMaskOverScores * scores);
  }

  std::span<const double> all() const { return wide_.as<double>(); }
  bool is_masked(double x) const { return x < masked_below_; }

  /// Calls `visit(channel, indices)` for each run of a channel's elements.
  void for_each_plane(auto visit) const {
    for (int64_t first = 0; first + plane_ <= std::ssize(all()); first += plane_) {
      visit(first / plane_ % channels_, std::views::iota(first, first + plane_));
    }
  }

 private:
  Tensor wide_;
  int64_t channels_, plane_;
  double masked_below_ = std::numeric_limits<double>::lowest();
};

double mean_of(const std::vector<double>& numbers) {
  return std::reduce(numbers.begin(), numbers.end()) / static_cast<double>(numbers.size());
}

}  // namespace

double OutputMeter::Moments::variance() const {
  return count > 0 ? std::max(squares / count - square(sum / count), 0.0) : 0;
}

OutputMeter::OutputMeter(std::vector<TensorInfo> outputs) : outputs_(std::move(outputs)) {
  for (const TensorInfo& output : outputs_) {
    channels_.emplace_back(is_fixed(output) ? std::max<int64_t>(output.shape[1], 1) : 1);
  }
}

void OutputMeter::observe(const Tensors& outputs) {
  if (samples_++ == 0) first_ = outputs;
  for (auto [info, channels] : std::views::zip(outputs_, channels_)) {
    const Elements elements(outputs.at(info.name), info), first(first_.at(info.name), info);
    const bool has_pairs = samples_ > 1 && is_fixed(info);
    elements.for_each_plane([&](int64_t c, auto indices) {
      Moments moments = channels[c];
      for (const int64_t i : indices) {
        const double x = elements.all()[i];
        if (elements.is_masked(x) || !std::isfinite(x)) continue;
        if (moments.count++ == 0) moments.pivot = x;
        moments.sum += x - moments.pivot;
        moments.squares += square(x - moments.pivot);
        if (!has_pairs || first.is_masked(first.all()[i]) || !std::isfinite(first.all()[i]))
          continue;
        moments.changes += square(x - first.all()[i]);
        ++moments.pairs;
      }
      channels[c] = moments;
    });
  }
}

double OutputMeter::variance_of(const Moments& channel) const {
  const double whole = channel.variance();
  if (samples_ < kLeastObservations || channel.changes == 0) return whole;
  const double among_samples = channel.changes / channel.pairs / 2;
  return whole > kFixedPattern * among_samples ? among_samples : whole;
}

/// With few numbers in each channel, all get their mean variance. For a channel that is constant,
/// its size is all that there is to go by.
std::vector<double> OutputMeter::variances(size_t output) const {
  std::vector<double> variances, sizes;
  double most = 0;
  for (const Moments& channel : channels_[output]) {
    const double power = channel.count > 0 ? square(channel.mean()) : 0;
    const double variance = variance_of(channel);
    const bool varies = variance > kConstantVariance * power;
    variances.push_back(varies ? variance : 0);
    sizes.push_back(varies ? 0 : power);
    most = std::max(most, channel.count);
  }
  const double largest = std::ranges::max(variances);
  if (largest == 0) return std::vector(sizes.size(), mean_of(sizes));
  if (most < kLeastObservations) return std::vector(variances.size(), mean_of(variances));
  for (auto [variance, size] : std::views::zip(variances, sizes)) {
    variance = std::max({variance, size, kLeastVariance * largest});
  }
  return variances;
}

OutputNoise OutputMeter::compare(size_t output, std::span<const Tensors> want,
                                 std::span<const Tensors> got) const {
  const TensorInfo& info = outputs_[output];
  NoiseMeter whole;
  std::vector<NoiseMeter> meters(channels_[output].size());
  std::vector<double> counts(meters.size());
  for (const auto& [wanted, given] : std::views::zip(want, got)) {
    const Tensor &exact = wanted.at(info.name), &other = given.at(info.name);
    whole.add(exact, other);
    const Elements a(exact, info), b(other, info);
    a.for_each_plane([&](int64_t c, auto indices) {
      for (const int64_t i : indices) {
        const double x = a.all()[i], y = exact.shape == other.shape ? b.all()[i] : 0;
        if (a.is_masked(x) && y < std::max(x, -1e8) / 2) continue;  // It is still masked.
        meters[c].add(x, y);
        ++counts[c];
      }
    });
  }
  double ratios = 0, judged = 0;
  for (const auto& [meter, count, variance] : std::views::zip(meters, counts, variances(output))) {
    if (count == 0) continue;
    if (meter.noise != 0) ratios += meter.noise / count / variance;
    ++judged;
  }
  return {info.name, whole.decibels(), to_decibels(judged, ratios)};
}

std::vector<OutputNoise> OutputMeter::compare(std::span<const Tensors> want,
                                              std::span<const Tensors> got) const {
  std::vector<OutputNoise> noise;
  for (size_t i = 0; i < outputs_.size(); ++i) noise.push_back(compare(i, want, got));
  return noise;
}

}  // namespace cimc::inline frontend
