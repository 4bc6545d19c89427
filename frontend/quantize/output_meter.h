#pragma once

#include <span>
#include <string>
#include <vector>

#include "support/noise.h"
#include "support/tensor.h"

namespace cimc::inline frontend {

/// Judges a model's outputs against the float model's. A channel is an index of axis 1.
///
/// An offset or a mask makes a signal large, and so hides any noise. The variation is free of both:
/// it sets each channel's noise against its variance, and leaves out the elements that are masked.
/// Where the offset differs within a channel, the variance is that from sample to sample.
class OutputMeter {
 public:
  explicit OutputMeter(std::vector<TensorInfo> outputs);

  /// Adds the float model's outputs for one sample to the channels' variances.
  void observe(const Tensors& outputs);

  /// One for each output, from as many samples of both models.
  std::vector<OutputNoise> compare(std::span<const Tensors> want,
                                   std::span<const Tensors> got) const;

 private:
  /// Sums about the first element, so that an offset cancels nothing.
  struct Moments {
    double count = 0, pivot = 0, sum = 0, squares = 0;
    double pairs = 0, changes = 0;  // Each element's squared distance from the first sample's.
    double mean() const { return pivot + sum / count; }
    double variance() const;
  };
  double variance_of(const Moments& channel) const;
  std::vector<double> variances(size_t output) const;
  OutputNoise compare(size_t output, std::span<const Tensors> want,
                      std::span<const Tensors> got) const;

  std::vector<TensorInfo> outputs_;
  std::vector<std::vector<Moments>> channels_;  // By output.
  Tensors first_;
  int64_t samples_ = 0;
};

}  // namespace cimc::inline frontend
