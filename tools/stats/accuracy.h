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

/// Scores a classifier against labels. It reads the first output that has one score for each class.
class TopMeter {
 public:
  /// `where` names the labels in errors.
  TopMeter(std::vector<int64_t> labels, std::string where, const std::vector<TensorInfo>& outputs);

  void add(const Tensors& outputs);

  /// Refuses labels that are left over.
  void finish() const;

  int64_t samples() const { return seen_; }
  double top1() const { return static_cast<double>(top1_) / static_cast<double>(seen_); }
  double top5() const { return static_cast<double>(top5_) / static_cast<double>(seen_); }

 private:
  std::vector<int64_t> labels_;
  std::string where_, output_;
  int64_t seen_ = 0, top1_ = 0, top5_ = 0;
};

}  // namespace cimc::inline tools
