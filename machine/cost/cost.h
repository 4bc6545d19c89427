#pragma once

#include <cstdint>

#include "machine/target/target.h"

namespace cimc::inline machine {

/// Counts of all that costs time or energy.
struct Events {
  int64_t activations = 0;
  int64_t cells = 0;  // Rows driven times columns read.
  int64_t cell_writes = 0;
  int64_t vector_ops = 0;
  int64_t local_bytes = 0;  // Accumulators included.
  int64_t sram_bytes = 0;
  int64_t weight_buffer_bytes = 0;
  int64_t dram_feature_bytes = 0, dram_weight_bytes = 0;  // Rounded up to bursts.

  void add(const Events& other, int64_t times = 1) {
    activations += times * other.activations;
    cells += times * other.cells;
    cell_writes += times * other.cell_writes;
    vector_ops += times * other.vector_ops;
    local_bytes += times * other.local_bytes;
    sram_bytes += times * other.sram_bytes;
    weight_buffer_bytes += times * other.weight_buffer_bytes;
    dram_feature_bytes += times * other.dram_feature_bytes;
    dram_weight_bytes += times * other.dram_weight_bytes;
  }
  int64_t dram_bytes() const { return dram_feature_bytes + dram_weight_bytes; }
};

/// In picojoules.
struct EnergyBreakdown {
  double arrays = 0, array_writes = 0, vector = 0, local = 0, sram = 0, weight_buffer = 0, dram = 0;

  double total() const {
    return arrays + array_writes + vector + local + sram + weight_buffer + dram;
  }
};

inline EnergyBreakdown energy(const Events& events, const Target::Energy& pj) {
  const auto times = [](int64_t count, double each) { return static_cast<double>(count) * each; };
  return {.arrays = times(events.cells, pj.cell),
          .array_writes = times(events.cell_writes, pj.cell_write),
          .vector = times(events.vector_ops, pj.vector_op),
          .local = times(events.local_bytes, pj.local_byte),
          .sram = times(events.sram_bytes, pj.sram_byte),
          .weight_buffer = times(events.weight_buffer_bytes, pj.sram_byte),
          .dram = times(events.dram_bytes(), pj.dram_byte)};
}

}  // namespace cimc::inline machine
