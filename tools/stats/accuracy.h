#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/tensor.h"

namespace cimc::inline tools {

/// Sums signal and noise over many values.
struct NoiseMeter {
  double signal = 0, noise = 0;

  void add(double want, double got) {
    if (want != got) noise += (want - got) * (want - got);
    signal += want * want;
  }
  /// Tensors that differ in shape, as a detector's may, count as all noise.
  void add(const Tensor& want, const Tensor& got);

  /// Infinite if there is no noise.
  double decibels() const;
};

}  // namespace cimc::inline tools
