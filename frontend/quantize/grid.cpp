#include "frontend/quantize/grid.h"

#include <llvm/ADT/DenseSet.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <iterator>
#include <numeric>

#include "frontend/quantize/channels.h"

namespace cimc::inline frontend {
namespace {

constexpr int64_t kMostColours = 4;
constexpr size_t kMostLevels = 256;
/// Fewer levels could be evenly spaced by chance.
constexpr size_t kLeastLevels = 16;
/// How far a level may lie from the grid, in steps. It allows for float16.
constexpr double kTolerance = 0.15;
/// An origin this close to a whole code is one.
constexpr float kWhole = 0.02;
/// Flags of 0 and 1 must be exact, as they may multiply a large number. This also codes soft ones.
constexpr float kFlagStep = 1.0 / 128;

struct Grid {
  float step = 0, origin = 0;
};

std::optional<Grid> fit(const std::vector<float>& levels) {
  if (levels == std::vector{1.0F}) return Grid{.step = kFlagStep};
  if (levels.size() < kLeastLevels) return std::nullopt;
  std::vector<double> gaps;
  for (size_t i = 1; i < levels.size(); ++i) gaps.push_back(levels[i] - levels[i - 1]);
  std::ranges::sort(gaps);
  const double rough_step = gaps[gaps.size() / 4];
  double steps = 0;
  for (const double gap : gaps) steps += std::rint(gap / rough_step);
  const double step = std::reduce(gaps.begin(), gaps.end()) / steps;
  const auto is_off = [&](float x) {
    return std::abs(std::remainder(x - levels[0], step)) > kTolerance * step;
  };
  if (steps > UINT8_MAX || std::ranges::any_of(levels, is_off)) return std::nullopt;

  // Spare codes go above levels that are all positive, and otherwise to both sides.
  const double spare = UINT8_MAX - steps;
  const double lowest = levels[0] / step;
  const double code = lowest > 0 ? std::ceil(lowest - kWhole) : std::floor(spare / 2);
  if (code > spare) return std::nullopt;
  return Grid{static_cast<float>(step), static_cast<float>(code - lowest)};
}

/// Distinct numbers other than zero. Nearly every pixel repeats an earlier one, which a small table
/// shows without the mispredicted branches of a hash set.
class DistinctNumbers {
 public:
  /// False once there are too many.
  bool add(float x) {
    constexpr uint32_t kGoldenRatio = 0x9E3779B1;
    const auto bits = std::bit_cast<uint32_t>(x);
    uint32_t& recent = recent_[bits * kGoldenRatio >> (32 - kTableBits)];
    if (recent == bits || x == 0) return true;
    recent = bits;
    all_.insert(bits);
    return all_.size() <= kMostLevels;
  }

  std::vector<float> sorted() const {
    std::vector<float> numbers;
    for (const uint32_t bits : all_) numbers.push_back(std::bit_cast<float>(bits));
    std::ranges::sort(numbers);
    return numbers;
  }

 private:
  static constexpr int kTableBits = 13;
  std::array<uint32_t, 1 << kTableBits> recent_{};
  llvm::DenseSet<uint32_t> all_;
};

}  // namespace

Levels::Levels(std::span<const float> elements, const Extent& extent) {
  const int64_t pixels = extent.rows * extent.cols;
  std::vector<DistinctNumbers> seen(extent.channels <= kMostColours ? extent.channels : 1);
  for (int64_t plane = 0; plane < extent.images * extent.channels; ++plane) {
    auto& set = seen[plane % seen.size()];
    for (const float x : elements.subspan(plane * pixels, pixels)) {
      if (!set.add(x)) {
        too_many_ = true;
        return;
      }
    }
  }
  for (const auto& set : seen) sets_.push_back(set.sorted());
}

void Levels::merge(const Levels& other) {
  too_many_ |= other.too_many_;
  if (too_many_) return;
  sets_.resize(other.sets_.size());
  for (size_t i = 0; i < sets_.size(); ++i) {
    std::vector<float> both;
    std::ranges::set_union(sets_[i], other.sets_[i], std::back_inserter(both));
    too_many_ |= both.size() > kMostLevels;
    sets_[i] = std::move(both);
  }
}

std::optional<Quantization> Levels::grid(int64_t channels) const {
  if (too_many_ || sets_.empty()) return std::nullopt;
  std::vector<float> scale;
  std::vector<float> origin;
  for (const std::vector<float>& levels : sets_) {
    const std::optional<Grid> grid = fit(levels);
    if (!grid) return std::nullopt;
    scale.push_back(grid->step);
    origin.push_back(grid->origin);
  }
  scale.resize(channels, scale[0]);
  origin.resize(channels, origin[0]);
  return with_origins(std::move(scale), std::move(origin));
}

std::optional<Quantization> with_origins(std::vector<float> scale, std::vector<float> origin) {
  for (float& code : origin) {
    if (std::abs(code - std::rint(code)) <= kWhole) code = std::rint(code);
    if (code < 0 || code > UINT8_MAX) return std::nullopt;
  }
  if (!all_are(origin, std::rint(origin[0]))) {
    return Quantization{.scale = std::move(scale), .origin = std::move(origin)};
  }
  return Quantization{.scale = std::move(scale), .zero = static_cast<int32_t>(origin[0])};
}

}  // namespace cimc::inline frontend
