#pragma once

// The statistics of one cell. docs/analog.md gives the formulas and their sources. Conductances are
// scaled so that the lowest target is 0 and the highest is 1.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "machine/target/target.h"

namespace cimc::inline runtime {

/// What a device does near one conductance.
struct CellStatistics {
  float error = 0, deviation = 0;            // Right after programming: mean minus target, spread.
  float aged_error = 0, aged_deviation = 0;  // The same at the chip's age, before the power law.
  float exponent = 0, exponent_deviation = 0;  // Of drift by the power law.
  float read_deviation = 0;                    // Shrinks as the cell drifts by that law.
};

struct Cell {
  float fresh = 0, aged = 0;  // Conductances: right after programming, and at the chip's age.
  float read_variance = 0;
};

/// A device at one age, with the target's scales applied.
class Device {
 public:
  Device(const Analog& analog, double age_seconds);

  bool has_spread() const { return has_spread_; }
  bool has_power_law() const { return has_power_law_; }

  /// The lowest conductance that there can be.
  float floor() const { return floor_; }

  /// The cell that a target and two standard normal draws give.
  Cell program(float target, float error_draw, float drift_draw) const {
    const CellStatistics& s = at(target);
    const float fresh = std::max(target + s.error + s.deviation * error_draw, floor_);
    float aged = std::max(target + s.aged_error + s.aged_deviation * error_draw, floor_);
    float read = at(aged).read_deviation;
    if (has_power_law_) {
      const float exponent = std::abs(s.exponent + s.exponent_deviation * drift_draw);
      const float left = std::exp(-exponent * log_age_);
      aged = floor_ + (aged - floor_) * left;
      read *= left;
    }
    return {fresh, aged, read * read + fixed_read_variance_};
  }

 private:
  static constexpr int64_t kSteps = 512;            // From 0 to 1; few enough for the first cache.
  static constexpr int64_t kLast = kSteps * 3 / 2;  // Errors take some cells beyond 1.

  const CellStatistics& at(float conductance) const {
    const float step = std::clamp(conductance * kSteps + 0.5F, 0.0F, float{kLast});
    return curve_[static_cast<size_t>(step)];
  }

  std::vector<CellStatistics> curve_;
  float floor_ = 0, log_age_ = 0, fixed_read_variance_ = 0;
  bool has_spread_ = false, has_power_law_ = false;
};

}  // namespace cimc::inline runtime
