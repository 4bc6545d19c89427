#pragma once

// What the planners of the two modes share.

#include <cstdint>
#include <vector>

#include "midend/cost_model.h"
#include "midend/dataflow.h"
#include "midend/estimate.h"

namespace cimc::inline midend {

struct Planning {
  const Dataflow& flow;
  CostModel& costs;
  const Estimator& estimator;
  int64_t capacity = 0;  // Of the SRAM.

  /// By value: whether it waits in the SRAM, rather than in DRAM, if it outlives its group.
  std::vector<bool> kept;
  /// By layer: the bytes of the kept values that are made before it and read from it on.
  std::vector<int64_t> kept_before;
};

/// Part `index` of `size` things cut into `count` nearly equal parts.
constexpr Range even_part(int64_t size, int64_t count, int64_t index) {
  return {size * index / count, size * (index + 1) / count};
}

/// The next in 1, 2, 3, 4, 6, 8, 12, 16, 24...
constexpr int64_t next_count(int64_t count) {
  if (count == 1) return 2;
  return count % 3 == 0 ? count / 3 * 4 : count / 2 * 3;
}

/// The heights worth trying for stripes of a map of `rows`, rising to `rows` itself. They are
/// round, so that they still divide evenly after strides and into tiles.
inline std::vector<int64_t> stripe_heights(int64_t rows) {
  std::vector<int64_t> heights;
  for (int64_t height = 1, step = 1; height < rows; height += step) {
    heights.push_back(height);
    if (height == 2 || height == 8 || (height >= 32 && height == 8 * step)) step *= 2;
  }
  heights.push_back(rows);
  return heights;
}

}  // namespace cimc::inline midend
