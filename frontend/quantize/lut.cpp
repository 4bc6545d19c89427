#include "frontend/quantize/lut.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

#include "frontend/quantize/channels.h"

namespace cimc::inline frontend {
namespace {

constexpr int64_t kSurveyPoints = 2049;
/// A function that varies over a part this much narrower than its domain is surveyed again there.
/// A step would be for ever, and so stops at a width.
constexpr float kWorthAnotherSurvey = 16, kFinestDomain = 1e-3;
/// Table steps for each step of the output. Three add a ninth to its noise.
constexpr float kOversampling = 3;
/// A table is read once for each element, so it should fit a first-level cache. It grows past
/// kUsualEntries only as far as one entry for each step of the output.
constexpr float kLeastEntries = 64, kUsualEntries = 4096, kMostEntries = 16384;
/// An end of the function is flat while it stays within this share of the output's finest step.
constexpr float kFlatness = 0.05;
constexpr Span kFinite{-1e30, 1e30};

const Session& session_for(const FloatLayer& layer, LutBuilder::Sessions& sessions) {
  const std::string& function = layer.epilogue.function;
  return sessions.try_emplace(function, function, SessionOptions{.where = layer.name})
      .first->second;
}

void fill_gaps(auto&& values) {
  float last = NAN;
  for (float& value : values) value = last = std::isnan(value) ? last : kFinite.clamp(value);
}

/// The first and last point of a survey that are needed, where `differ` compares two points'
/// values.
std::pair<size_t, size_t> between_flat_ends(auto differ) {
  constexpr size_t kEnd = kSurveyPoints - 1;
  size_t first = 0, last = kEnd;
  while (first + 1 < last && !differ(first + 1, 0)) ++first;
  while (first + 1 < last && !differ(last - 1, kEnd)) --last;
  return {first, last};
}

float harmonic_rms(const std::vector<float>& scales) {
  double sum = 0;
  for (const double scale : scales) sum += 1 / (scale * scale);
  return static_cast<float>(std::sqrt(static_cast<double>(scales.size()) / sum));
}

}  // namespace

LutBuilder::LutBuilder(const FloatLayer& layer, Span domain, Sessions& sessions)
    : session_(session_for(layer, sessions)), clamp_{layer.epilogue.low, layer.epilogue.high} {
  // Beside a mask of -1e9, all that a Sigmoid does lies between two points of the first survey.
  while (true) {
    survey(domain);
    if (range().magnitude() >= kFinite.high) return;  // Beside a pole, all else would seem flat.
    const float tolerance = std::numeric_limits<float>::epsilon() * range().width();
    const auto [first, last] = between_flat_ends(
        [&](size_t i, size_t j) { return std::abs(values_[i] - values_[j]) > tolerance; });
    const Span varying = domain.clamp(with_zero({points_[first], points_[last]}));
    if (tolerance == 0 || !(kWorthAnotherSurvey * varying.width() < domain.width()) ||
        varying.width() < kFinestDomain) {
      return;
    }
    domain = varying;
  }
}

void LutBuilder::survey(Span domain) {
  points_.clear();
  for (int64_t i = 0; i < kSurveyPoints; ++i) {
    points_.push_back(
        std::lerp(domain.low, domain.high, static_cast<float>(i) / (kSurveyPoints - 1)));
  }
  values_ = at(points_);
}

Span LutBuilder::range() const {
  const auto [low, high] = std::ranges::minmax(values_);
  return {low, high};
}

std::vector<float> LutBuilder::at(std::span<const float> points) const {
  Tensor x = Tensor::zeros(DType::kFloat32, {std::ssize(points)});
  std::ranges::transform(points, x.as<float>().begin(), [&](float p) { return clamp_.clamp(p); });
  const Tensors result = session_.run({{"x", std::move(x)}});
  auto values = std::ranges::to<std::vector>(result.at("y").as<float>());
  fill_gaps(values);
  fill_gaps(values | std::views::reverse);
  if (std::isnan(values[0])) std::ranges::fill(values, 0.0F);
  return values;
}

LookupTable LutBuilder::tabulate(const Value& output) const {
  const std::vector<float>& scales = output.quantization.scale;
  const float zero = output.quantization.origin_of(0);  // All channels have the same.
  const auto [finest, coarsest] = std::ranges::minmax(scales);
  const auto top = static_cast<float>(largest_code(output.bytes));
  const Span codable = Span{0, top}.shifted(-zero).scaled(coarsest);

  // The index saturates, so flat ends need no entries.
  const auto differ = [&, finest](size_t i, size_t j) {
    return std::abs(codable.clamp(values_[i]) - codable.clamp(values_[j])) > kFlatness * finest;
  };
  const auto [first, last] = between_flat_ends(differ);
  const Span domain = with_zero({points_[first], points_[last]});

  float rise = 0;
  for (size_t i = first; i < last; ++i) {
    rise = std::max(rise, std::abs(codable.clamp(values_[i + 1]) - codable.clamp(values_[i])));
  }
  const float run = (points_.back() - points_.front()) / (kSurveyPoints - 1);
  const float steps = run > 0 ? domain.width() / run * rise / harmonic_rms(scales) : 0;
  const float size = std::max(std::clamp(kOversampling * steps, kLeastEntries, kUsualEntries),
                              std::min(steps, kMostEntries));

  LookupTable table{.step =
                        std::max(domain.width(), 1e-20F) / (size - 3)};  // Each end rounds outward.
  table.zero = static_cast<int32_t>(std::ceil(-domain.low / table.step));
  std::vector<float> points;
  for (int32_t i = -table.zero; points.empty() || points.back() < domain.high; ++i) {
    points.push_back(static_cast<float>(i) * table.step);
  }
  table.entries = at(points);
  return table;
}

}  // namespace cimc::inline frontend
