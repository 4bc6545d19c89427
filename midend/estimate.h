#pragma once

#include <algorithm>
#include <cstdint>

#include "machine/cost/instruction_cost.h"
#include "midend/cost_model.h"
#include "midend/objective.h"
#include "midend/tuning.h"

namespace cimc::inline midend {

/// The running totals of a schedule, from its start.
struct Estimate : Cost {
  double instructions = 0;
  /// How many cycles the DRAM channel is ahead: with later weights, and with a group's features.
  double prefetched = 0, buffered = 0;

  /// The totals after `times` more stretches like the one from `before` to here.
  Estimate repeated(const Estimate& before, double times) const {
    const auto grown = [&](double now, double then) { return now + times * (now - then); };
    return {{grown(cycles, before.cycles), grown(energy, before.energy),
             grown(dram_bytes, before.dram_bytes), grown(activations, before.activations),
             code_bytes, grown(feature_bytes, before.feature_bytes)},
            grown(instructions, before.instructions),
            prefetched,
            buffered};
  }
};

/// Adds `times` stretches to `total`. `add(is_first)` adds one, and all but the first are alike.
void add_repeatedly(Estimate& total, int64_t times, auto add) {
  add(true);
  if (times == 1) return;
  const Estimate before = total;
  add(false);
  total = total.repeated(before, static_cast<double>(times - 2));
}

/// What a piece moves through DRAM, in bytes.
struct Traffic {
  double weights = 0;  // And program. They may arrive while any earlier piece computes.
  double features = 0;
  double slack = 0;  // How far features may lead or lag, as there is room for their rows.
};

/// Models the cores and the DRAM channel as two clocks, of which the channel may run ahead by as
/// much as the chip can hold.
class Estimator {
 public:
  Estimator(const Target& target, const Score& score, bool fetches_program)
      : target_(target),
        score_(score),
        fetches_program_(fetches_program),
        byte_energy_(
            energy(fetch_cost(target, {.channels = target.dram.burst_bytes}).events, 0, target)
                .total() /
            static_cast<double>(target.dram.burst_bytes)) {}

  const Target& target() const { return target_; }
  double dram_cycles(double bytes) const { return bytes / target_.dram.bytes_per_cycle; }

  /// Adds code to the program, and gives the bytes of it and of its tables that cross DRAM.
  int64_t add_program(Estimate& total, int64_t code_bytes, int64_t table_bytes) const {
    total.code_bytes += static_cast<double>(code_bytes);
    return fetches_program_ ? code_bytes + table_bytes : 0;
  }

  /// Adds all but the time of `share` of a piece, and of `bytes` through DRAM.
  void count(Estimate& total, const PieceCost& cost, double share, double bytes) const {
    total.energy += share * cost.energy + bytes * byte_energy_;
    total.dram_bytes += bytes;
    total.activations += share * static_cast<double>(cost.activations);
    total.instructions += share * static_cast<double>(cost.instructions);
  }

  /// Adds `share` of a piece. `held` bytes of the weight buffer cannot take later weights.
  void add(Estimate& total, const PieceCost& cost, double share, Traffic traffic,
           int64_t held) const {
    const double bytes = traffic.weights + traffic.features;
    const double compute = cost.fixed_cycles + share * (cost.cycles - cost.fixed_cycles);
    const auto use_up = [&](double& ahead, double needed) {
      const double used = std::min(ahead, dram_cycles(needed));
      ahead -= used;
      return dram_cycles(needed) - used;
    };
    const double due =
        use_up(total.prefetched, traffic.weights) + use_up(total.buffered, traffic.features);
    const double cycles = std::max(compute, due);
    const double for_features = std::min(cycles - due, dram_cycles(traffic.slack) - total.buffered);
    total.buffered += for_features;
    total.prefetched =
        std::min(total.prefetched + cycles - due - for_features, dram_cycles(lookahead(held)));
    total.cycles += cycles;
    count(total, cost, share, bytes);
  }

  /// Adds a wait for `bytes` to cross DRAM, during which the cores do nothing.
  void add_stall(Estimate& total, double bytes) const {
    total.cycles += static_cast<double>(target_.dram.latency_cycles) + dram_cycles(bytes);
  }

  /// The first weights must arrive and be written before the arrays can start. Where DRAM is not
  /// ahead at the end, so must the last.
  double end_cycles(const Estimate& total) const {
    const int64_t write = target_.array.block_rows * target_.array.write_cycles_per_row;
    return std::max(static_cast<double>(target_.dram.latency_cycles + write) - total.prefetched,
                    0.0);
  }

  /// Of the stretch between two totals, as Group::needs_dram.
  bool needs_dram(const Estimate& before, const Estimate& after) const {
    return 2 * dram_cycles(after.feature_bytes - before.feature_bytes) >
           after.cycles - before.cycles;
  }

  double score(const Estimate& total) const {
    Cost cost = total;
    cost.cycles -= tuning::kWorthOfPrefetch * total.prefetched;
    return score_(cost);
  }

  /// Of a piece that has the chip to itself, and shares the DRAM channel with nothing.
  double score(const PieceCost& cost) const {
    Estimate total;
    const auto bytes = static_cast<double>(cost.loaded_bytes + cost.direct_bytes +
                                           add_program(total, cost.code_bytes, cost.table_bytes));
    total.cycles = cost.cycles + dram_cycles(bytes);
    total.feature_bytes = static_cast<double>(cost.direct_bytes);
    count(total, cost, 1, bytes);
    return score_(total);
  }

 private:
  /// The bytes of weights that can wait on the chip: the weight buffer and half of one core's spare
  /// arrays, since the other cores often hold the same and few sub-operators fill an array.
  double lookahead(int64_t held) const {
    const Target::Array& array = target_.array;
    const int64_t in_arrays = (target_.cores.arrays - 1) * array.block_rows * array.block_cols;
    return static_cast<double>(
        std::max<int64_t>(target_.weight_buffer.bytes() - held + in_arrays / 2, 0));
  }

  const Target& target_;
  Score score_;
  bool fetches_program_;
  double byte_energy_;
};

}  // namespace cimc::inline midend
