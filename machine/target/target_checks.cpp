#include "machine/target/target_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "machine/cost/technology.h"
#include "machine/target/target_keys.h"
#include "support/error.h"

namespace cimc::inline machine {
namespace {

constexpr int64_t kMaxChipBytes = int64_t{4} << 30;
constexpr int64_t kMaxRows = 32 << 10;

void check_device_table(const Analog& analog, std::string_view where) {
  const std::vector<double>& targets = analog.table_conductance;
  if (targets.size() < 2 ||
      std::ranges::adjacent_find(targets, std::greater_equal<>()) != targets.end()) {
    throw Error(where, "analog.table_conductance needs two or more values that rise",
                "list the conductances at which the cells were measured, lowest first");
  }
  const auto check = [&](std::string_view key, const std::vector<double>& column, bool needed) {
    if (column.size() == targets.size() || (column.empty() && !needed)) return;
    throw Error(where, fmt::format("{} has {} values", key, column.size()),
                fmt::format("give {}, one for each of analog.table_conductance", targets.size()));
  };
  check("analog.table_mean", analog.table_mean, false);
  check("analog.table_deviation", analog.table_deviation, true);
  check("analog.table_read_noise", analog.table_read_noise, false);
}

void check_analog(const Analog& analog, std::string_view where) {
  constexpr std::string_view kDevices[] = {"generic", "pcm", "sonos", "table"};
  if (!std::ranges::contains(kDevices, analog.device)) {
    throw Error(where, fmt::format("there is no analog.device {:?}", analog.device),
                fmt::format("use one of {}", fmt::join(kDevices, ", ")));
  }
  if (analog.stuck_off + analog.stuck_on > 1) {
    throw Error(where, "analog.stuck_off and analog.stuck_on add up to more than 1",
                "give shares of all cells, such as 0.001");
  }
  if (analog.device == "table") check_device_table(analog, where);
}

void check_cell(std::string_view key, const std::string& cell, std::string_view where) {
  if (std::ranges::contains(kCellKinds, cell, &CellKind::name)) return;
  throw Error(where, fmt::format("there is no {} {:?}", key, cell),
              fmt::format("use one of {}",
                          fmt::join(kCellKinds | std::views::transform(&CellKind::name), ", ")));
}

}  // namespace

void check_consistency(const Target& target, std::string_view where) {
  if (target.analog) check_analog(*target.analog, where);
  if (target.gives("technology.cell")) check_cell("technology.cell", target.technology.cell, where);
  const Target::Array& array = target.array;
  const auto at_most = [&](std::string_view key, int64_t value, std::string_view limit,
                           int64_t most) {
    if (value <= most) return;
    throw Error(where, fmt::format("{} is {}, more than {}", key, value, limit),
                fmt::format("set {} to {} or less", key, most));
  };
  at_most("array.block_rows", array.block_rows, "array.rows", array.rows);
  at_most("array.block_cols", array.block_cols, "array.cols", array.cols);
  at_most("array.bias_rows", array.bias_rows, "array.block_rows leaves room for",
          array.block_rows - 1);
  if (target.measured_array) {
    const Macro& macro = target.measured_array->macro;
    check_cell("measured_array.cell", macro.technology.cell, where);
    at_most("measured_array.block_rows", macro.block_rows, "measured_array.rows", macro.rows);
    at_most("measured_array.block_cols", macro.block_cols, "measured_array.cols", macro.cols);
  }

  const int64_t core = target.local_bytes() + 4 * target.cores.accumulators +
                       target.cores.arrays * array.rows * array.cols;
  const int64_t chip =
      target.cores.count * core + target.sram.bytes() + target.weight_buffer.bytes();
  if (chip > kMaxChipBytes) {
    throw Error(where, fmt::format("the chip's memories and arrays hold {} MiB", chip >> 20),
                fmt::format("keep them within {} MiB in all", kMaxChipBytes >> 20));
  }
}

void check_derived(Target& target, std::string_view where) {
  for (const TargetKey& key : target_keys(target)) {
    const auto check = [&](double value, std::string_view remedy) {
      if (key.least <= value && value <= key.most) return;
      throw Error(where,
                  fmt::format("{} comes to {:g} at {} MHz, and must be from {} to {}", key.name,
                              value, target.clock_mhz, key.least, key.most),
                  fmt::format("change clock_mhz or {}", remedy));
    };
    if (key.name == "array.activation_cycles") {
      check(static_cast<double>(target.array.activation_cycles), "the array");
    } else if (key.name == "dram.latency_cycles") {
      check(static_cast<double>(target.dram.latency_cycles), key.alternative);
    } else if (key.name == "dram.bytes_per_cycle") {
      check(target.dram.bytes_per_cycle, key.alternative);
    }
  }
}

void check_programmable(const Target& target) {
  const auto require = [&](std::string_view key, int64_t value, int64_t least, int64_t most) {
    if (least <= value && value <= most) return;
    throw Error(target.name,
                fmt::format("{} is {}: `cimc targets --json` gives the costs of such a chip, but "
                            "no program can be made for it",
                            key, value),
                least == most ? fmt::format("set {} to {}", key, least)
                              : fmt::format("set {} to a value from {} to {}", key, least, most));
  };
  require("array.weight_bits", target.array.weight_bits, 8, 8);
  require("array.input_bits", target.array.input_bits, 8, 8);
  require("array.rows", target.array.rows, 1, kMaxRows);
  if (!target.analog) return;
  require("analog.input_bits", target.analog->input_bits, 1, 8);
  require("analog.adc_bits", target.analog->adc_bits, 2, 32);
}

}  // namespace cimc::inline machine
