#pragma once

// What a chip's parts cost, derived once when its target is read. docs/costs.md has the formulas.

namespace cimc::inline machine {

/// In square millimetres, for the whole chip.
struct AreaBreakdown {
  double arrays = 0;      // Cells, word-line drivers and adder trees.
  double converters = 0;  // DACs and ADCs.
  double vector = 0;
  double local = 0;  // Accumulators included.
  double sram = 0, weight_buffer = 0, control = 0;
  double wires = 0, dram_interface = 0;

  double total() const {
    return arrays + converters + vector + local + sram + weight_buffer + control + wires +
           dram_interface;
  }
};

/// Picojoules for each event in an array, over all slices and passes.
struct ActivationEnergy {
  double activation = 0;  // Timing and control, whatever the size of the block.
  double cell = 0;
  double row = 0, column = 0;  // A driver; a shifter and adder.
  double dac = 0, adc = 0;     // Likewise for each row and each column.

  double of_block(double rows, double cols) const {
    return activation + rows * cols * cell + rows * (row + dac) + cols * (column + adc);
  }
};

struct CostTable {
  /// Picojoules for each event.
  ActivationEnergy array;
  double cell_write = 0, vector_op = 0;
  double local_byte = 0, accumulator_byte = 0, sram_byte = 0, weight_buffer_byte = 0;
  double wire_byte = 0;  // To or from the SRAM or the weight buffer.
  double control_byte = 0, dram_byte = 0;
  double leakage_per_cycle = 0;

  double activation_ns = 0;  // Before it is rounded up to cycles.
  AreaBreakdown area_mm2;
};

}  // namespace cimc::inline machine
