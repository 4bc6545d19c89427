#include "tools/api/target_advice.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/log.h"

namespace cimc::inline tools {

void warn_of_unchanged_block(const Target& target, std::span<const std::string> settings) {
  const auto is_set = [&](const std::string& key) {
    return std::ranges::any_of(settings, [&](auto& text) { return text.starts_with(key + '='); });
  };
  const auto check = [&](const std::string& axis, int64_t size, int64_t block) {
    if (block == size || !is_set("array." + axis) || is_set("array.block_" + axis)) return;
    log_warning(
        fmt::format("array.{0} is {1}, but array.block_{0} stays {2}, and an activation "
                    "uses no more; set that too",
                    axis, size, block));
  };
  check("rows", target.array.rows, target.array.block_rows);
  check("cols", target.array.cols, target.array.block_cols);
}

}  // namespace cimc::inline tools
