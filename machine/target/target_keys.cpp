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
      {"leakage_mw", &t.leakage_mw, 0, 1e9, "The whole chip's static power", kDerived},
      {"cores.count", &t.cores.count, 1, kMaxCores, "Cores"},
      {"cores.arrays", &t.cores.arrays, 1, 4 * kKi, "Arrays in each core"},
      {"cores.local_kib", &t.cores.local_kib, 1, 256 * kKi, "Each core's local buffer"},
      {"cores.accumulators", &t.cores.accumulators, 1, 64 * kMi, "Each core's int32 accumulators"},
      {"cores.vector_lanes", &t.cores.vector_lanes, 1, kMi, "Elements that a vector unit handles in a cycle"},
      {"cores.control_kib", &t.cores.control_kib, 1, 256 * kKi, "Each core's control memory, for code and tables", kOptional},
      {"array.rows", &t.array.rows, 1, kMi, "Rows of an array"},
      {"array.cols", &t.array.cols, 1, 32 * kKi, "Columns of an array, in weights"},
      {"array.block_rows", &t.array.block_rows, 1, 32 * kKi, "Adjacent rows that one activation can drive"},
      {"array.block_cols", &t.array.block_cols, 1, 32 * kKi, "Adjacent columns that one activation can read"},
      {"array.bias_rows", &t.array.bias_rows, 0, 64, "Rows of a block that hold a bias; with 0 it is added digitally"},
      {"array.weight_bits", &t.array.weight_bits, 1, 32, "Bits of a column", kOptional},
      {"array.input_bits", &t.array.input_bits, 1, 32, "Bits of the inputs of one activation", kOptional},
      {"array.activation_cycles", &t.array.activation_cycles, 1, kMi, "Cycles of one activation", kDerived},
      {"array.rewritable", &t.array.rewritable, 0, 0, "False if the arrays are programmed once"},
      {"array.write_cycles_per_row", &t.array.write_cycles_per_row, 0, kMi, "Cycles to write one row", kIfRewritable},
      {"sram.kib", &t.sram.kib, 1, kMi, "The feature SRAM"},
      {"sram.bytes_per_cycle", &t.sram.bytes_per_cycle, 1, kMi, "Its port, for reads and writes together"},
      {"weight_buffer.kib", &t.weight_buffer.kib, 1, kMi, "The weight buffer", kIfRewritable},
      {"weight_buffer.bytes_per_cycle", &t.weight_buffer.bytes_per_cycle, 1, kMi, "Each of its two ports", kIfRewritable},
      {"dram.gb_per_s", &t.dram.gb_per_s, 1e-6, 1e6, "The channel, for reads and writes together", kAlways, "dram.bytes_per_cycle"},
      {"dram.bytes_per_cycle", &t.dram.bytes_per_cycle, 1e-3, kMi, "The same, as a rate that follows the clock", kAlways, "dram.gb_per_s"},
      {"dram.latency_ns", &t.dram.latency_ns, 0, 1e9, "Delays each transfer's completion", kAlways, "dram.latency_cycles"},
      {"dram.latency_cycles", &t.dram.latency_cycles, 0, kMi, "The same, as a time that follows the clock", kAlways, "dram.latency_ns"},
      {"dram.burst_bytes", &t.dram.burst_bytes, 1, 64 * kKi, "Each contiguous run is rounded up to this"},
      {"technology.node_nm", &t.technology.node_nm, 1, 1000, "The process node", kOptional},
      {"technology.supply_v", &t.technology.supply_v, 0.1, 10, "The supply of the whole chip", kDerived},
      {"technology.cell", &t.technology.cell, 0, 0, "The arrays' cells: sram, edram, rram, pcm, mram or flash", kDerived},
      {"host.gops", &t.host.gops, 1e-3, 1e9, "Billions of operations a second; a MAC is two", kOptional},
      {"host.gb_per_s", &t.host.gb_per_s, 1e-3, 1e9, "The rate of its memory", kOptional},
      {"host.power_mw", &t.host.power_mw, 0, 1e9, "Its power while it works", kOptional},
      {"host.crossing_us", &t.host.crossing_us, 0, 1e9, "One handover between a host step and the chip", kOptional},
      {"energy_pj.cell", &t.energy_pj.cell, 0, 1e9, "One weight in one activation, drivers and converters included", kDerived},
      {"energy_pj.cell_write", &t.energy_pj.cell_write, 0, 1e9, "Writing one weight", kDerived},
      {"energy_pj.local_byte", &t.energy_pj.local_byte, 0, 1e9, "A byte of a local buffer or of the accumulators", kDerived},
      {"energy_pj.sram_byte", &t.energy_pj.sram_byte, 0, 1e9, "A byte of the SRAM or of the weight buffer, wires included", kDerived},
      {"energy_pj.control_byte", &t.energy_pj.control_byte, 0, 1e9, "A byte of control memory", kDerived},
      {"energy_pj.dram_byte", &t.energy_pj.dram_byte, 0, 1e9, "A byte on the DRAM channel", kDerived},
      {"energy_pj.vector_op", &t.energy_pj.vector_op, 0, 1e9, "One element in a vector unit", kDerived},
  };
}

std::vector<TargetKey> analog_keys(Analog& a) {
  return {
      {"analog.device", &a.device, 0, 0, "The cells' error model: generic, pcm, sonos or table"},
      {"analog.cell_bits", &a.cell_bits, 1, 8, "Magnitude bits of each cell in a differential pair", kOptional},
      {"analog.input_bits", &a.input_bits, 1, 32, "Input bits in each pass", kOptional},
      {"analog.adc_bits", &a.adc_bits, 1, 32, "Resolution of the converters, sign included", kOptional},
      {"analog.columns_per_adc", &a.columns_per_adc, 1, 32 * kKi, "Columns that take turns at one converter", kOptional},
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

std::vector<TargetKey> measured_array_keys(MeasuredArray& m) {
  Macro& at = m.macro;
  return {
      {"measured_array.activation_pj", &m.activation_pj, 0, 1e12, "One activation of a full block; 0 if not measured", kOptional},
      {"measured_array.activation_ns", &m.activation_ns, 0, 1e12, "Its time, likewise", kOptional},
      {"measured_array.area_mm2", &m.area_mm2, 0, 1e6, "The array with its converters, likewise", kOptional},
      {"measured_array.node_nm", &at.technology.node_nm, 1, 1000, "Its `technology.node_nm`"},
      {"measured_array.supply_v", &at.technology.supply_v, 0.1, 10, "Its `technology.supply_v`"},
      {"measured_array.cell", &at.technology.cell, 0, 0, "Its `technology.cell`"},
      {"measured_array.rows", &at.rows, 1, kMi, "Its `array.rows`"},
      {"measured_array.cols", &at.cols, 1, 32 * kKi, "Its `array.cols`"},
      {"measured_array.block_rows", &at.block_rows, 1, 32 * kKi, "Its `array.block_rows`; by default all rows", kDerived},
      {"measured_array.block_cols", &at.block_cols, 1, 32 * kKi, "Its `array.block_cols`; by default all columns", kDerived},
      {"measured_array.weight_bits", &at.weight_bits, 1, 32, "Its `array.weight_bits`", kOptional},
      {"measured_array.input_bits", &at.input_bits, 1, 32, "Its `array.input_bits`", kOptional},
      {"measured_array.adc_bits", &at.adc_bits, 0, 32, "Its `analog.adc_bits`; 0 if it is digital", kOptional},
      {"measured_array.cell_bits", &at.cell_bits, 1, 8, "Its `analog.cell_bits`", kOptional},
      {"measured_array.pass_bits", &at.pass_bits, 1, 32, "Its `analog.input_bits`", kOptional},
      {"measured_array.columns_per_adc", &at.columns_per_adc, 1, 32 * kKi, "Its `analog.columns_per_adc`", kOptional},
  };
}

std::vector<TargetKey> measured_memory_keys(MeasuredMemory& m) {
  return {
      {"measured_memory.byte_pj", &m.byte_pj, 0, 1e9, "Reading or writing a byte of an SRAM; 0 if not measured", kOptional},
      {"measured_memory.area_mm2", &m.area_mm2, 0, 1e6, "Its area, likewise", kOptional},
      {"measured_memory.leakage_mw", &m.leakage_mw, 0, 1e9, "Its static power, likewise", kOptional},
      {"measured_memory.node_nm", &m.technology.node_nm, 1, 1000, "Its node"},
      {"measured_memory.supply_v", &m.technology.supply_v, 0.1, 10, "Its supply"},
      {"measured_memory.kib", &m.kib, 1, kMi, "Its size"},
      {"measured_memory.bytes_per_cycle", &m.bytes_per_cycle, 1, kMi, "Its port", kOptional},
  };
}
// clang-format on

}  // namespace

std::vector<TargetKey> target_keys(Target& target) {
  std::vector<TargetKey> keys = digital_keys(target);
  if (target.analog) keys.append_range(analog_keys(*target.analog));
  if (target.measured_array) keys.append_range(measured_array_keys(*target.measured_array));
  if (target.measured_memory) keys.append_range(measured_memory_keys(*target.measured_memory));
  return keys;
}

Target blank_target() {
  return {
      .analog = Analog{}, .measured_array = MeasuredArray{}, .measured_memory = MeasuredMemory{}};
}

}  // namespace cimc::inline machine
