#pragma once

// How close a quantized model stays to the float one.

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "support/tensor.h"

namespace cimc::inline support {

/// Stands for any ratio that is worse, and for NaN.
inline constexpr double kWorstDecibels = -99;

/// Infinite only if there is no noise.
double to_decibels(double signal, double noise);

/// Sums signal and noise over many values.
struct NoiseMeter {
  double signal = 0, noise = 0;

  /// An infinity or NaN that the float model gives too is neither signal nor noise.
  void add(double want, double got) {
    if (want != got && !(std::isnan(want) && std::isnan(got))) noise += (want - got) * (want - got);
    if (std::isfinite(want)) signal += want * want;
  }
  /// Tensors that differ in shape, as a detector's may, count as all noise.
  void add(const Tensor& want, const Tensor& got);

  double decibels() const { return to_decibels(signal, noise); }
};

struct OutputNoise {
  std::string name;
  double snr_db = 0;        // Against the float model; infinite where they are equal.
  double variation_db = 0;  // The same noise, against each channel's variance.
};

/// What the quantizer did for a tensor that plain 8-bit codes would not have kept.
struct Remedy {
  std::string tensor, action;
};

/// What the quantizer found when it ran its own result.
struct QuantizationReport {
  std::vector<OutputNoise> outputs;
  int64_t held_out = 0;  // Samples behind `outputs`. With 0 they set the scales too.
  std::vector<Remedy> remedies;
};

}  // namespace cimc::inline support
