#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/tensor.h"

namespace cimc::inline tools {

/// Scores a classifier against labels.
class TopMeter {
 public:
  /// Scores the output named `chosen`, or if that is empty the one that fits the labels. `where`
  /// names the labels in errors.
  TopMeter(std::vector<int64_t> labels, std::string where, const std::vector<TensorInfo>& outputs,
           std::string_view chosen);

  const std::string& output() const { return output_; }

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
