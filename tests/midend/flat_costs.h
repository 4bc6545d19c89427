#pragma once

#include <map>
#include <vector>

#include "midend/cost_model.h"

namespace cimc {

/// A cycle for each 64 outputs, and no weights unless a test gives some.
class FlatCosts : public CostModel {
 public:
  const std::optional<PieceCost>& cost(int64_t layer, const Work& work) override {
    std::optional<PieceCost>& cost = known_[{layer, work}];
    if (work.direct) return cost;
    const int64_t outputs = work.images * work.rows * work.cols * work.channels;
    return cost = {.cycles = 50 + static_cast<double>(outputs) / 64,
                   .fixed_cycles = 50,
                   .weight_bytes = weight_bytes[layer],
                   .loaded_bytes = weight_bytes[layer]};
  }
  Grain grain(int64_t) const override { return {.channels = 16}; }
  std::span<const CoreLoad> cores(int64_t layer) const override {
    return own_cores.empty() ? std::span<const CoreLoad>() : std::span(own_cores).subspan(layer, 1);
  }

  std::map<int64_t, int64_t> weight_bytes;  // By layer.
  std::vector<CoreLoad> own_cores;          // One for each layer, or none.

 private:
  std::map<std::pair<int64_t, Work>, std::optional<PieceCost>> known_;
};

}  // namespace cimc
