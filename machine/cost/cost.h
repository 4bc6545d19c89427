#pragma once

#include <cstdint>

#include "machine/target/target.h"

namespace cimc::inline machine {

/// Counts of all that costs time or energy.
struct Events {
  int64_t activations = 0;
  int64_t cells = 0;  // Rows driven times columns read.
  int64_t rows_driven = 0, columns_read = 0;
  int64_t cell_writes = 0;
  int64_t vector_ops = 0;
  int64_t local_bytes = 0;        // Of the local buffers and the accumulators together.
  int64_t accumulator_bytes = 0;  // The accumulators' part of those.
  int64_t sram_bytes = 0;
  int64_t weight_buffer_bytes = 0;
  int64_t control_bytes = 0;                              // Read from or written to control memory.
  int64_t dram_feature_bytes = 0, dram_weight_bytes = 0;  // Rounded up to bursts.
  int64_t dram_program_bytes = 0;                         // Code and tables, likewise.

  void add(const Events& other, int64_t times = 1) {
    activations += times * other.activations;
    cells += times * other.cells;
    rows_driven += times * other.rows_driven;
    columns_read += times * other.columns_read;
    cell_writes += times * other.cell_writes;
    vector_ops += times * other.vector_ops;
    local_bytes += times * other.local_bytes;
    accumulator_bytes += times * other.accumulator_bytes;
    sram_bytes += times * other.sram_bytes;
    weight_buffer_bytes += times * other.weight_buffer_bytes;
    control_bytes += times * other.control_bytes;
    dram_feature_bytes += times * other.dram_feature_bytes;
    dram_weight_bytes += times * other.dram_weight_bytes;
    dram_program_bytes += times * other.dram_program_bytes;
  }
  int64_t dram_bytes() const { return dram_feature_bytes + dram_weight_bytes + dram_program_bytes; }
};

/// In picojoules.
struct EnergyBreakdown {
  double arrays = 0, converters = 0, array_writes = 0, vector = 0;
  double local = 0, sram = 0, weight_buffer = 0, control = 0, wires = 0, dram = 0;
  double leakage = 0;
  double host = 0;  // No event of the chip's counts it: see host_cost.h.

  double total() const {
    return arrays + converters + array_writes + vector + local + sram + weight_buffer + control +
           wires + dram + leakage + host;
  }
};

/// The energy of `events`, and of the whole chip's leakage for `cycles`.
inline EnergyBreakdown energy(const Events& events, double cycles, const Target& target) {
  const auto times = [](int64_t count, double each) { return static_cast<double>(count) * each; };
  const CostTable& pj = target.costs;
  return {.arrays = times(events.activations, pj.array.activation) +
                    times(events.cells, pj.array.cell) + times(events.rows_driven, pj.array.row) +
                    times(events.columns_read, pj.array.column),
          .converters =
              times(events.rows_driven, pj.array.dac) + times(events.columns_read, pj.array.adc),
          .array_writes = times(events.cell_writes, pj.cell_write),
          .vector = times(events.vector_ops, pj.vector_op),
          .local = times(events.local_bytes - events.accumulator_bytes, pj.local_byte) +
                   times(events.accumulator_bytes, pj.accumulator_byte),
          .sram = times(events.sram_bytes, pj.sram_byte),
          .weight_buffer = times(events.weight_buffer_bytes, pj.weight_buffer_byte),
          .control = times(events.control_bytes, pj.control_byte),
          .wires = times(events.sram_bytes + events.weight_buffer_bytes, pj.wire_byte),
          .dram = times(events.dram_bytes(), pj.dram_byte),
          .leakage = cycles * pj.leakage_per_cycle};
}

}  // namespace cimc::inline machine
