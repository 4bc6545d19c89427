#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "machine/cost/cost_table.h"

namespace cimc::inline machine {

/// The `[analog]` section of a target. docs/analog.md gives the model. The two widths of the slices
/// decide the ADC ranges in a program; all other keys can change after it is compiled.
struct Analog {
  std::string device;
  int64_t cell_bits = 7, input_bits = 8, adc_bits = 8;
  int64_t columns_per_adc = 1;  // They take turns.

  double programming_scale = 1, read_noise_scale = 1, drift_scale = 1;  // On the device's figures.
  bool gain_trim = true, drift_compensation = true;
  bool hold_read_noise = false;        // Draws it once for each cell, not for each activation.
  double stuck_off = 0, stuck_on = 0;  // Shares of all cells.

  /// The `generic` device: deviations as shares of the cells' range, and of a cell's conductance.
  double programming_error = 0.01, programming_error_proportional = 0;
  double read_noise = 0.002, read_noise_proportional = 0;

  /// The `generic` and `table` devices: the exponent of each cell's drift.
  double drift_exponent = 0, drift_exponent_deviation = 0;

  /// The `table` device: measurements at rising target conductances, all in one unit.
  std::vector<double> table_conductance, table_mean, table_deviation, table_read_noise;
};

struct Technology {
  double node_nm = 28, supply_v = 0;
  std::string cell;  // Of the arrays: sram, edram, rram, pcm, mram or flash.
};

/// One array with its drivers and converters: all that its costs depend on.
struct Macro {
  Technology technology;
  int64_t rows = 0, cols = 0, block_rows = 0, block_cols = 0;
  int64_t weight_bits = 8, input_bits = 8;
  int64_t adc_bits = 0;  // 0 in a digital array, which ignores the rest.
  int64_t cell_bits = 7, pass_bits = 8, columns_per_adc = 1;
};

/// Figures of a real array, which set the level of the formulas. One that is 0 was not measured.
struct MeasuredArray {
  Macro macro;
  double activation_pj = 0, activation_ns = 0, area_mm2 = 0;
};

/// The same for a real SRAM, which sets the level of all the chip's memories.
struct MeasuredMemory {
  Technology technology;
  int64_t kib = 0, bytes_per_cycle = 32;
  double byte_pj = 0, area_mm2 = 0, leakage_mw = 0;
};

/// The processor that runs the operators that the chip cannot.
struct Host {
  double gops = 50;  // A product and its sum are two operations.
  double gb_per_s = 10;
  double power_mw = 2000;  // While it works.
  double crossing_us = 5;  // To hand over to the chip, or back.
};

/// A chip. The fields mirror the keys of a target file, and those that the file leaves out hold
/// their defaults or derived values. Changing a field derives nothing anew: apply a setting.
struct Target {
  struct Cores {
    int64_t count = 0, arrays = 0, local_kib = 0, accumulators = 0, vector_lanes = 0;
    int64_t control_kib = 64;
  };
  struct Array {
    int64_t rows = 0, cols = 0, block_rows = 0, block_cols = 0, bias_rows = 0;
    int64_t weight_bits = 8, input_bits = 8;
    int64_t activation_cycles = 0, write_cycles_per_row = 0;
    bool rewritable = true;
  };
  struct Memory {
    int64_t kib = 0, bytes_per_cycle = 0;
    int64_t bytes() const { return kib * 1024; }
  };
  struct Dram {
    double bytes_per_cycle = 0;
    int64_t latency_cycles = 0, burst_bytes = 0;
    double gb_per_s = 0, latency_ns = 0;  // The same rate and latency, apart from the clock.
  };
  /// All-in figures: `cell` is a full activation over its cells, and `sram_byte` includes the
  /// wires. To price events, call energy().
  struct Energy {
    double cell = 0, cell_write = 0, local_byte = 0, sram_byte = 0, dram_byte = 0, vector_op = 0;
    double control_byte = 0;
  };

  std::string name = "custom";
  double clock_mhz = 0;
  double leakage_mw = 0;
  Cores cores;
  Array array;
  Memory sram, weight_buffer;  // A target that is programmed once has no weight buffer.
  Dram dram;
  Energy energy_pj;
  Technology technology;
  Host host;
  std::optional<Analog> analog;
  std::optional<MeasuredArray> measured_array;
  std::optional<MeasuredMemory> measured_memory;

  std::vector<std::string_view> given;  // The keys that the file and the settings have.
  CostTable costs;

  int64_t local_bytes() const { return cores.local_kib * 1024; }
  /// Of the whole chip.
  int64_t control_bytes() const { return cores.count * cores.control_kib * 1024; }
  bool gives(std::string_view key) const;
};

/// Reads a built-in target by name, or a TOML file, and applies settings such as "sram.kib=64".
Target load_target(std::string_view name_or_file, std::span<const std::string> settings = {});

/// The same from TOML text. `where` names it in errors.
Target parse_target(std::string_view toml, std::string_view where,
                    std::span<const std::string> settings = {});

/// Only the keys that were given, so that settings on top of this text derive the others anew.
std::string to_toml(const Target& target);

std::vector<std::string> builtin_targets();

/// A built-in target's file, with the comments that give its sources.
std::optional<std::string_view> builtin_target_text(std::string_view name);

}  // namespace cimc::inline machine
