#include "machine/target/target_keys.h"

#include "machine/isa/limits.h"

namespace cimc::inline machine {
namespace {

using enum TargetKey::Need;

constexpr double kKi = 1024, kMi = kKi * kKi;

// clang-format off
std::vector<TargetKey> digital_keys(Target& t) {
  return {
      {"name", &t.name, 0, 0, "Shown in reports", kOptional},
      {"clock_mhz", &t.clock_mhz, 1e-3, 1e6, "Turns cycles into time"},
      {"cores.count", &t.cores.count, 1, kMaxCores, "Cores"},
      {"cores.arrays", &t.cores.arrays, 1, 4 * kKi, "Arrays in each core"},
      {"cores.local_kib", &t.cores.local_kib, 1, 256 * kKi, "Each core's local buffer"},
      {"cores.accumulators", &t.cores.accumulators, 1, 64 * kMi, "Each core's int32 accumulators"},
      {"cores.vector_lanes", &t.cores.vector_lanes, 1, kMi, "Elements that a vector unit handles in a cycle"},
      {"cores.control_kib", &t.cores.control_kib, 1, 256 * kKi, "Each core's control memory, for code and tables", kOptional},
      {"array.rows", &t.array.rows, 1, 32 * kKi, "Rows of an array"},
      {"array.cols", &t.array.cols, 1, 32 * kKi, "Columns of an array, in 8-bit weights"},
      {"array.block_rows", &t.array.block_rows, 1, 32 * kKi, "Adjacent rows that one activation can drive"},
      {"array.block_cols", &t.array.block_cols, 1, 32 * kKi, "Adjacent columns that one activation can read"},
      {"array.bias_rows", &t.array.bias_rows, 0, 64, "Rows of a block that hold a bias; with 0 it is added digitally"},
      {"array.activation_cycles", &t.array.activation_cycles, 1, kMi, "Cycles of one activation"},
      {"array.rewritable", &t.array.rewritable, 0, 0, "False if the arrays are programmed once"},
      {"array.write_cycles_per_row", &t.array.write_cycles_per_row, 0, kMi, "Cycles to write one row", kIfRewritable},
      {"sram.kib", &t.sram.kib, 1, kMi, "The feature SRAM"},
      {"sram.bytes_per_cycle", &t.sram.bytes_per_cycle, 1, kMi, "Its port, for reads and writes together"},
      {"weight_buffer.kib", &t.weight_buffer.kib, 1, kMi, "The weight buffer", kIfRewritable},
      {"weight_buffer.bytes_per_cycle", &t.weight_buffer.bytes_per_cycle, 1, kMi, "Each of its two ports", kIfRewritable},
      {"dram.bytes_per_cycle", &t.dram.bytes_per_cycle, 1, kMi, "The channel, for reads and writes together"},
      {"dram.latency_cycles", &t.dram.latency_cycles, 0, kMi, "Delays each transfer's completion"},
      {"dram.burst_bytes", &t.dram.burst_bytes, 1, 64 * kKi, "Each contiguous run is rounded up to this"},
      {"energy_pj.cell", &t.energy_pj.cell, 0, 1e9, "One cell in one activation"},
      {"energy_pj.cell_write", &t.energy_pj.cell_write, 0, 1e9, "Writing one cell", kIfRewritable},
      {"energy_pj.local_byte", &t.energy_pj.local_byte, 0, 1e9, "A byte of a local buffer or of the accumulators"},
      {"energy_pj.sram_byte", &t.energy_pj.sram_byte, 0, 1e9, "A byte of the SRAM or of the weight buffer"},
      {"energy_pj.dram_byte", &t.energy_pj.dram_byte, 0, 1e9, "A byte on the DRAM channel"},
      {"energy_pj.vector_op", &t.energy_pj.vector_op, 0, 1e9, "One element in a vector unit"},
  };
}

std::vector<TargetKey> analog_keys(Analog& a) {
  return {
      {"analog.device", &a.device, 0, 0, "The cells' error model: generic, pcm, sonos or table"},
      {"analog.cell_bits", &a.cell_bits, 1, 8, "Magnitude bits of each cell in a differential pair", kOptional},
      {"analog.input_bits", &a.input_bits, 1, 8, "Input bits in each pass", kOptional},
      {"analog.adc_bits", &a.adc_bits, 2, 32, "Resolution of the converters, sign included", kOptional},
      {"analog.programming_scale", &a.programming_scale, 0, 100, "Multiplies the device's programming error", kOptional},
      {"analog.read_noise_scale", &a.read_noise_scale, 0, 100, "Multiplies its read noise", kOptional},
      {"analog.drift_scale", &a.drift_scale, 0, 100, "Multiplies its drift", kOptional},
      {"analog.gain_trim", &a.gain_trim, 0, 0, "Each column's digital gain is trimmed once, after programming", kOptional},
      {"analog.drift_compensation", &a.drift_compensation, 0, 0, "One digital gain for each sub-operator undoes the mean drift", kOptional},
      {"analog.hold_read_noise", &a.hold_read_noise, 0, 0, "Draw read noise once for each cell, not for each activation", kOptional},
      {"analog.stuck_off", &a.stuck_off, 0, 1, "Share of cells stuck at the lowest conductance", kOptional},
      {"analog.stuck_on", &a.stuck_on, 0, 1, "Share of cells stuck at the highest", kOptional},
      {"analog.programming_error", &a.programming_error, 0, 1, "generic: deviation, as a share of the cells' range", kOptional},
      {"analog.programming_error_proportional", &a.programming_error_proportional, 0, 1, "generic: deviation, as a share of the cell's conductance", kOptional},
      {"analog.read_noise", &a.read_noise, 0, 1, "generic: deviation, as a share of the cells' range", kOptional},
      {"analog.read_noise_proportional", &a.read_noise_proportional, 0, 1, "generic: deviation, as a share of the cell's conductance", kOptional},
      {"analog.drift_exponent", &a.drift_exponent, 0, 1, "generic and table: mean exponent of the drift", kOptional},
      {"analog.drift_exponent_deviation", &a.drift_exponent_deviation, 0, 1, "generic and table: its deviation among cells", kOptional},
      {"analog.table_conductance", &a.table_conductance, 0, 1e12, "table: target conductances, rising, in any unit", kOptional},
      {"analog.table_mean", &a.table_mean, 0, 1e12, "table: the mean that programming reaches for each; by default the target", kOptional},
      {"analog.table_deviation", &a.table_deviation, 0, 1e12, "table: the deviation after programming", kOptional},
      {"analog.table_read_noise", &a.table_read_noise, 0, 1e12, "table: the deviation among reads; by default none", kOptional},
  };
}
// clang-format on

}  // namespace

std::vector<TargetKey> target_keys(Target& target) {
  std::vector<TargetKey> keys = digital_keys(target);
  if (target.analog) keys.append_range(analog_keys(*target.analog));
  return keys;
}

}  // namespace cimc::inline machine
