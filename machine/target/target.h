#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cimc::inline machine {

/// The `[analog]` section of a target. docs/analog.md gives the model. The two widths of the slices
/// decide the ADC ranges in a program; all other keys can change after it is compiled.
struct Analog {
  std::string device;
  int64_t cell_bits = 7, input_bits = 8, adc_bits = 8;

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

/// A chip. The fields mirror the keys of a target file.
struct Target {
  struct Cores {
    int64_t count = 0, arrays = 0, local_kib = 0, accumulators = 0, vector_lanes = 0;
  };
  struct Array {
    int64_t rows = 0, cols = 0, block_rows = 0, block_cols = 0, bias_rows = 0;
    int64_t activation_cycles = 0, write_cycles_per_row = 0;
    bool rewritable = true;
  };
  struct Memory {
    int64_t kib = 0, bytes_per_cycle = 0;
    int64_t bytes() const { return kib * 1024; }
  };
  struct Dram {
    int64_t bytes_per_cycle = 0, latency_cycles = 0, burst_bytes = 0;
  };
  struct Energy {
    double cell = 0, cell_write = 0, local_byte = 0, sram_byte = 0, dram_byte = 0, vector_op = 0;
  };

  std::string name;
  double clock_mhz = 0;
  Cores cores;
  Array array;
  Memory sram, weight_buffer;  // A target that is programmed once has no weight buffer.
  Dram dram;
  Energy energy_pj;
  std::optional<Analog> analog;

  int64_t local_bytes() const { return cores.local_kib * 1024; }
};

/// Reads a built-in target by name, or a TOML file, and applies settings such as "sram.kib=64".
Target load_target(std::string_view name_or_file, std::span<const std::string> settings = {});

/// The same from TOML text. `where` names it in errors.
Target parse_target(std::string_view toml, std::string_view where,
                    std::span<const std::string> settings = {});

std::string to_toml(const Target& target);
std::vector<std::string> builtin_targets();

/// A built-in target's file, with the comments that give its sources.
std::optional<std::string_view> builtin_target_text(std::string_view name);

}  // namespace cimc::inline machine
