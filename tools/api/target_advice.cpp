#include "tools/api/target_advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "machine/cost/array_model.h"
#include "support/log.h"

namespace cimc::inline tools {
namespace {

using Settings = std::span<const std::string>;

bool is_set(Settings settings, const std::string& key) {
  return std::ranges::any_of(settings, [&](auto& text) { return text.starts_with(key + '='); });
}

void warn_of_unchanged_block(const Target& target, Settings settings) {
  const auto check = [&](const std::string& axis, int64_t size, int64_t block) {
    if (block == size || !is_set(settings, "array." + axis) ||
        is_set(settings, "array.block_" + axis)) {
      return;
    }
    log_warning(
        fmt::format("array.{0} is {1}, but array.block_{0} stays {2}, and an activation "
                    "uses no more; set that too",
                    axis, size, block));
  };
  check("rows", target.array.rows, target.array.block_rows);
  check("cols", target.array.cols, target.array.block_cols);
}

void warn_of_unused_measurement(const Target& target) {
  if (!target.measured_array || is_same_kind(macro_of(target), target.measured_array->macro))
    return;
  const auto kind = [](const Macro& macro) {
    return fmt::format("{} {}", macro.adc_bits > 0 ? "analog" : "digital", macro.technology.cell);
  };
  log_warning(fmt::format(
      "the arrays are {}, but [measured_array] is {}, so their costs come from the formulas alone",
      kind(macro_of(target)), kind(target.measured_array->macro)));
}

/// A cost that the target gives as a number no longer follows the keys that it is derived from.
void warn_of_fixed_costs(const Target& target, Settings settings) {
  struct Fixed {
    std::string key;
    std::vector<std::string> sources;
    std::string_view remedy = "leave it out to have it derived";
  };
  const Fixed costs[] = {
      {"energy_pj.cell",
       {"analog.adc_bits", "analog.cell_bits", "analog.input_bits", "technology.node_nm",
        "technology.supply_v", "technology.cell"}},
      {"array.activation_cycles", {"clock_mhz", "analog.input_bits", "analog.columns_per_adc"}},
      {"energy_pj.sram_byte", {"sram.kib", "weight_buffer.kib"}},
      {"energy_pj.local_byte", {"cores.local_kib", "cores.accumulators"}},
      {"dram.bytes_per_cycle", {"clock_mhz"}, "give dram.gb_per_s in its place"},
  };
  for (const Fixed& cost : costs) {
    if (!target.gives(cost.key) || is_set(settings, cost.key)) continue;
    for (const std::string& source : cost.sources) {
      if (!is_set(settings, source)) continue;
      log_warning(fmt::format("the target gives {}, which therefore does not follow {}; {}",
                              cost.key, source, cost.remedy));
    }
  }
}

}  // namespace

void advise_on_target(const Target& target, Settings settings) {
  warn_of_unchanged_block(target, settings);
  warn_of_unused_measurement(target);
  warn_of_fixed_costs(target, settings);
}

}  // namespace cimc::inline tools
