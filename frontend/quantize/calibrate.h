#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "frontend/export/bands.h"
#include "frontend/float_graph.h"
#include "frontend/quantize/span.h"

namespace cimc::inline frontend {

/// What the samples made of one channel.
struct ChannelStatistics {
  Span span;
  Span runner_up;  // Each end without the sample that set it.
  float mean = 0;
  double variance = 0;
};

struct ValueStatistics {
  std::vector<ChannelStatistics> channels;  // Empty for a constant.
  std::vector<ChannelStatistics> argument;  // Of the function that makes the value, if one does.
  std::optional<Quantization> grid;         // Of an input whose elements lie on one.
};

struct GraphStatistics {
  int64_t samples = 0;
  std::vector<ValueStatistics> values;
};

struct Calibration {
  std::vector<GraphStatistics> steps;  // Empty for a host step.

  /// The values that held infinity, as a mask does, while the model's outputs were sound. The
  /// statistics are of no use unless there are none.
  std::vector<ValueRef> infinite;
};

/// Fewer samples than this get a warning.
inline constexpr int64_t kEnoughSamples = 8;
/// Fewer numbers than this say little of a channel's mean and variance. It is what enough samples
/// leave once a quarter is held out.
inline constexpr int64_t kLeastObservations = 6;

/// A variance below this share of the power is the rounding of float32 itself.
inline constexpr double kConstantVariance = 1e-12;

constexpr bool shows_variation(const Extent& extent, int64_t samples) {
  return extent.size() / extent.channels * samples >= kLeastObservations;
}

/// Runs the float network on samples, several at a time, and sums up its values. The result does
/// not depend on the number of threads.
class Calibrator {
 public:
  /// The network must outlive it.
  explicit Calibrator(const FloatNetwork& network, int64_t band_elements = kBandElements);
  ~Calibrator();

  /// It is shown the model's outputs for each sample, in order, once the sample counts.
  using Observer = std::function<void(int64_t index, Tensors outputs)>;
  void add(Samples& samples, const Observer& observe = {});

  /// Of the samples so far. The observer may call it.
  Calibration result() const;

  /// How many samples fit in memory side by side, as far as those so far show.
  int64_t samples_at_once() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace cimc::inline frontend
