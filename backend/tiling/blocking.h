#pragma once

// A piece is cut into blocks that fit, with their halos, in a core's local buffer and accumulators.

#include <cstdint>

#include "machine/cost/cost.h"
#include "machine/target/target.h"
#include "midend/cost_model.h"
#include "midend/options.h"
#include "midend/planning.h"

namespace cimc::inline backend {

/// `size` outputs cut into `count` nearly equal blocks, at multiples of `grain`.
struct AxisCut {
  int64_t size = 1, count = 1, grain = 1;

  constexpr int64_t largest() const {
    return std::min(size, ceil_div(ceil_div(size, grain), count) * grain);
  }
  constexpr Range block(int64_t index) const {
    const Range grains = even_part(ceil_div(size, grain), count, index);
    return {grains.begin * grain, std::min(grains.end * grain, size)};
  }
};

struct Blocking {
  AxisCut rows, cols;
  int64_t slices_in_flight = 1;  // On the arrays: how many output slices the cores share at once.

  int64_t channels = 1;                      // Off the arrays: of each block,
  int64_t kernel_rows = 1, kernel_cols = 1;  // and how much of a window one instruction reduces.

  int64_t partial_bytes = 0, staging_bytes = 0;  // The two parts of the piece's scratch.
  PieceCost cost;
};

/// What one block may take.
struct BlockLimits {
  int64_t local = 0, sums = 0;
  bool overlapped = true;  // They are halves, so the next block moves while this one computes.
};

/// The SRAM through which direct work passes.
inline int64_t staging_bytes(const Target& target) {
  return std::min(target.sram.bytes() / 2, 2 * target.cores.count * target.local_bytes());
}

inline BlockLimits block_limits(const Target& target, const Work& work, bool overlapped) {
  const int64_t parts = overlapped ? 2 : 1;
  BlockLimits limits{target.local_bytes() / parts, target.cores.accumulators / parts, overlapped};
  if (work.direct) {
    limits.local = std::min(limits.local, staging_bytes(target) / parts);
    limits.sums = std::min(limits.sums, staging_bytes(target) / parts / 2);  // Codes may be 16-bit.
  }
  return limits;
}

/// Ranks the ways to run one piece. Lower is better.
class Preference {
 public:
  Preference(const Target& target, Objective objective)
      : objective_(objective),
        dram_rate_(static_cast<double>(target.dram.bytes_per_cycle)),
        dram_energy_(target.energy_pj.dram_byte) {
    // A tenth of an activation's energy is worth a hundredth of its time.
    const Target::Array& array = target.array;
    const double activation =
        static_cast<double>(array.block_rows * array.block_cols) * target.energy_pj.cell;
    const double time =
        static_cast<double>(array.activation_cycles) / static_cast<double>(target.cores.count);
    energy_weight_ = activation > 0 ? 0.1 * time / activation : 0;
  }

  double operator()(const PieceCost& cost) const {
    constexpr double kTie = 1e-6;
    const auto dram =
        static_cast<double>(cost.loaded_bytes + cost.direct_input_bytes + cost.direct_output_bytes);
    const double joules = cost.energy + dram * dram_energy_;
    const double time = cost.cycles + dram / dram_rate_ + energy_weight_ * joules;
    switch (objective_) {
      case Objective::kLatency:
        return time;
      case Objective::kEnergy:
        return joules + time;
      case Objective::kTraffic:
        return time + dram;
      case Objective::kActivations:
        return static_cast<double>(cost.activations) + kTie * time;
    }
    return time;
  }

 private:
  Objective objective_;
  double dram_rate_, dram_energy_, energy_weight_;
};

constexpr double ratio(double a, double b) { return a / b; }

}  // namespace cimc::inline backend
