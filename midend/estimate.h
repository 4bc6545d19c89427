#pragma once

#include <algorithm>
#include <cstdint>

#include "machine/target/target.h"
#include "midend/cost_model.h"
#include "midend/options.h"
#include "support/range.h"

namespace cimc::inline midend {

/// The running totals of a schedule, from its start.
struct Estimate {
  double cycles = 0, energy = 0, dram_bytes = 0, activations = 0;
  double lead = 0;  // How many cycles' worth of later weights the DRAM channel has fetched by now.

  /// The totals after `times` more stretches like the one from `before` to here.
  Estimate repeated(const Estimate& before, double times) const {
    return {cycles + times * (cycles - before.cycles), energy + times * (energy - before.energy),
            dram_bytes + times * (dram_bytes - before.dram_bytes),
            activations + times * (activations - before.activations), lead};
  }
};

/// What a piece moves through DRAM, in bytes.
struct Traffic {
  double early = 0;    // May arrive while earlier pieces compute.
  double timely = 0;   // Moves only while this piece runs.
  double backlog = 0;  // How far stores may fall behind, as there is room for their rows to wait.
};

/// Models the cores and the DRAM channel as two clocks, of which the channel may run ahead by as
/// much as the chip can hold.
class Estimator {
 public:
  Estimator(const Target& target, Objective objective) : target_(target), objective_(objective) {}

  const Target& target() const { return target_; }

  /// Under `latency`, a picojoule counts as this many cycles.
  void set_energy_weight(double weight) { energy_weight_ = weight; }

  /// Adds `share` of a piece. `pinned` bytes of the weight buffer cannot take later weights.
  void add(Estimate& total, const PieceCost& cost, double share, Traffic traffic,
           int64_t pinned = 0) const {
    const auto rate = static_cast<double>(target_.dram.bytes_per_cycle);
    const double bytes = traffic.early + traffic.timely;
    const double compute = cost.fixed_cycles + share * (cost.cycles - cost.fixed_cycles);
    const double cycles =
        std::max(compute, bytes / rate -
                              std::min(total.lead + traffic.backlog / rate, traffic.early / rate));
    total.lead = std::min(total.lead + cycles - bytes / rate, lookahead(pinned) / rate);
    total.cycles += cycles;
    total.energy +=
        share * cost.energy + bytes * (target_.energy_pj.dram_byte + target_.energy_pj.sram_byte);
    total.dram_bytes += bytes;
    total.activations += share * static_cast<double>(cost.activations);
  }

  /// Adds a wait for `bytes` to cross DRAM, during which the cores do nothing.
  void add_stall(Estimate& total, double bytes) const {
    total.cycles += static_cast<double>(target_.dram.latency_cycles) +
                    bytes / static_cast<double>(target_.dram.bytes_per_cycle);
  }

  /// Where DRAM has no lead at the end, its last weights must still arrive and be written.
  double tail_cycles(const Estimate& total) const {
    const int64_t write = target_.array.block_rows * target_.array.write_cycles_per_row;
    return std::max(static_cast<double>(target_.dram.latency_cycles + write) - total.lead, 0.0);
  }

  /// The DRAM bytes of `rows` x `cols` pixels of `bytes` each, out of a tensor whose rows have
  /// `all_cols` pixels of `all_bytes`.
  double burst_bytes(int64_t rows, int64_t cols, int64_t bytes, int64_t all_cols,
                     int64_t all_bytes) const {
    const int64_t burst = target_.dram.burst_bytes;
    if (bytes < all_bytes) return static_cast<double>(rows * cols * round_up(bytes, burst));
    if (cols < all_cols) return static_cast<double>(rows * round_up(cols * bytes, burst));
    return static_cast<double>(round_up(rows * cols * bytes, burst));
  }

  /// Lower is better. Each objective breaks its ties by time.
  double score(const Estimate& total) const {
    constexpr double kTie = 1e-3, kWorthOfLead = 0.5;
    const double time = total.cycles - kWorthOfLead * total.lead;
    switch (objective_) {
      case Objective::kLatency:
        return time + energy_weight_ * total.energy;
      case Objective::kEnergy:
        return total.energy + kTie * time;
      case Objective::kTraffic:
        return total.dram_bytes + kTie * time;
      case Objective::kActivations:
        return total.activations + kTie * kTie * time;
    }
    return time;
  }

 private:
  /// The bytes of weights that can wait on the chip: the weight buffer and one core's arrays, since
  /// the other cores often hold the same.
  double lookahead(int64_t pinned) const {
    const Target::Array& array = target_.array;
    const int64_t in_arrays = (target_.cores.arrays - 1) * array.block_rows * array.block_cols;
    return static_cast<double>(array.rewritable
                                   ? target_.weight_buffer.bytes() - pinned + in_arrays / 2
                                   : target_.sram.bytes() / 8);
  }

  const Target& target_;
  Objective objective_;
  double energy_weight_ = 0;
};

}  // namespace cimc::inline midend
