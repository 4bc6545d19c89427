#include "runtime/analog/calibration.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>
#include <numeric>
#include <span>
#include <vector>

#include "runtime/simulator.h"

namespace cimc::inline runtime {
namespace {

/// Counts magnitudes from 2^-16 to 2^16, in eight bins for each power of two. Counts are whole
/// numbers, so the order in which threads add them changes nothing.
class Histogram {
 public:
  void add(std::span<const float> sums) {
    const std::scoped_lock lock(mutex_);
    for (const float sum : sums) {
      const int64_t bin = (std::bit_cast<uint32_t>(std::abs(sum)) >> kDroppedBits) - kFirstBin;
      ++counts_[std::clamp<int64_t>(bin, 0, kBins - 1)];
    }
  }

  /// The range with the least squared error from rounding and clipping together, or 0 if all sums
  /// were 0. Other samples will reach further than these did, the more so the fewer there were.
  float best_range(int64_t adc_bits) const {
    const auto count =
        static_cast<double>(std::reduce(counts_.begin() + 1, counts_.end(), int64_t{0}));
    if (count == 0) return 0;
    const double margin = 1.1 + 4 / std::sqrt(std::sqrt(count) + 15);
    const double top_code = std::exp2(adc_bits - 1) - 1;
    double best = 0, least = std::numeric_limits<double>::infinity();
    for (int64_t last = 1; last < kBins; ++last) {
      const double range = upper_edge(last), step = range / top_code;
      double error = 0;
      for (int64_t bin = 1; bin < kBins; ++bin) {
        const double clipped = upper_edge(bin) - range;
        error +=
            static_cast<double>(counts_[bin]) * (bin > last ? clipped * clipped : step * step / 12);
      }
      if (error < least) best = range, least = error;
      if (std::all_of(&counts_[last] + 1, counts_.end(), std::logical_not<>())) break;
    }
    return static_cast<float>(margin * best);
  }

 private:
  static constexpr int kDroppedBits = 20;
  static constexpr int64_t kBins = 256, kFirstBin = (127 - 16) << 3;

  static double upper_edge(int64_t bin) {
    return std::bit_cast<float>(static_cast<uint32_t>((kFirstBin + bin + 1) << kDroppedBits));
  }

  std::mutex mutex_;
  std::array<int64_t, kBins> counts_{};
};

}  // namespace

void calibrate_adcs(Program& program, Samples& samples) {
  if (!program.target.analog || program.timing_only || samples.count() == 0) return;
  std::vector<Histogram> histograms(program.sub_operators.size());
  const SimulatorOptions options{.effects = AnalogEffects::none(),
                                 .observe_columns = [&](int64_t sub, std::span<const float> sums) {
                                   histograms[sub].add(sums);
                                 }};
  Simulator(program, options).run(samples, [](const SampleResult&) {});
  for (size_t i = 0; i < histograms.size(); ++i) {
    program.sub_operators[i].adc_range = histograms[i].best_range(program.target.analog->adc_bits);
  }
}

}  // namespace cimc::inline runtime
