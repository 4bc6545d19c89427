#pragma once

#include <cstdint>
#include <vector>

#include "runtime/kernels/vector_kernels.h"
#include "support/arithmetic.h"
#include "support/tensor.h"

namespace cimc::inline runtime {

/// Converts between a tensor of the source model and its codes in DRAM.
class EdgeConverter {
 public:
  /// `edge` must outlive the converter.
  explicit EdgeConverter(const Edge& edge);

  int64_t code_bytes() const { return edge_->extent.size() * edge_->bytes; }

  void encode(const Tensor& tensor, uint8_t* codes) const;
  Tensor decode(const uint8_t* codes) const;

 private:
  struct Axis {
    int64_t size = 1, src = 0, dst = 0;
  };

  template <class T>
  static void transpose(std::span<const Axis> axes, const T* src, T* dst);

  const Edge* edge_;
  FlatQuantization quantization_;
  std::vector<Axis> inward_, outward_;
};

}  // namespace cimc::inline runtime
