#pragma once

#include "machine/target/target.h"
#include "midend/options.h"

namespace cimc::inline midend {

/// What some work takes, whether it is estimated or timed.
struct Cost {
  double cycles = 0;
  double energy = 0;  // In picojoules, without leakage.
  double dram_bytes = 0, activations = 0, code_bytes = 0;
  double feature_bytes = 0;  // Those of `dram_bytes` that are not weights or program.

  void operator+=(const Cost& other) {
    cycles += other.cycles;
    energy += other.energy;
    dram_bytes += other.dram_bytes;
    activations += other.activations;
    code_bytes += other.code_bytes;
    feature_bytes += other.feature_bytes;
  }
};

/// The one objective by which mappings, blocks, groups and whole programs are compared. It is a
/// weighted sum, so that the best parts make the best whole. Lower is better.
class Score {
 public:
  /// `typical` is roughly what the whole network takes, with the `feature_bytes` of keeping nothing
  /// on the chip. It sets the rates.
  Score(Objective objective, const Cost& typical, const Target& target);

  /// In cycles.
  double operator()(const Cost& cost) const {
    return per_cycle_ * cost.cycles + per_picojoule_ * cost.energy + per_byte_ * cost.dram_bytes +
           per_activation_ * cost.activations + per_code_byte_ * cost.code_bytes +
           per_feature_byte_ * cost.feature_bytes;
  }

 private:
  double per_cycle_ = 1, per_picojoule_ = 0, per_byte_ = 0, per_activation_ = 0, per_code_byte_ = 0,
         per_feature_byte_ = 0;
};

}  // namespace cimc::inline midend
