#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "machine/format/program.h"

namespace cimc::inline tools {

/// Counts the samples that lie far outside an input's calibrated range, as wrongly scaled data
/// does.
class ClippingMeter {
 public:
  explicit ClippingMeter(const Program& program);

  void add(const Tensors& sample);

  /// Once for each input that had such samples.
  void warn() const;

 private:
  struct Input {
    std::string name;
    float low = 0, high = 0;  // What its codes can stand for.
    float least = INFINITY, most = -INFINITY;
    int64_t values = 0, clipped_values = 0, clipped_samples = 0, first_clipped = 0;
  };
  void add(Input& input, const Tensor& tensor) const;

  std::vector<Input> inputs_;
  int64_t samples_ = 0;
};

}  // namespace cimc::inline tools
