#include "tools/inspect/dump_filter.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "machine/asm/assembly.h"
#include "support/error.h"
#include "tools/inspect/layers.h"

namespace cimc::inline tools {
namespace {

void check_numbers(std::string_view what, const std::vector<int64_t>& numbers, int64_t count) {
  for (const int64_t number : numbers) {
    if (Range{0, count}.contains(number)) continue;
    throw Error(fmt::format("--{} {}", what, number), fmt::format("the program has {}", count),
                "count from 0");
  }
}

/// "array" names that engine of every core, and "array0" that of one.
bool names_engine(const std::string& word, EngineId engine) {
  const std::string name = engine_name(engine);
  return word == name || word == name.substr(0, name.find_first_of("0123456789"));
}

}  // namespace

Selection::Selection(const Program& program, const DumpFilter& filter)
    : all_layers_(filter.layers.empty() && filter.groups.empty()) {
  const DebugInfo& debug = program.debug;
  check_numbers("group", filter.groups, std::ssize(debug.groups));
  check_numbers("core", filter.cores, program.target.cores.count);
  layers_ = find_layers(debug, filter.layers);
  if (filter.layers.empty())
    layers_.assign_range(std::views::iota(int64_t{0}, std::ssize(debug.layers)));
  std::erase_if(layers_, [&](int64_t layer) {
    const auto holds = [&](int64_t group) { return debug.groups[group].layers.contains(layer); };
    return !filter.groups.empty() && std::ranges::none_of(filter.groups, holds);
  });

  const auto all = std::views::iota(EngineId{0}, engine_count(program.target.cores.count));
  for (const std::string& word : filter.engines) {
    if (std::ranges::any_of(all, [&](EngineId e) { return names_engine(word, e); })) continue;
    throw Error("--engine " + word, "the target has no such engine",
                "name fetch, load, store, feed, write, array or vector");
  }
  for (const EngineId engine : all) {
    const auto named = [&](const std::string& word) { return names_engine(word, engine); };
    const bool on_core =
        engine >= kDramEngines && std::ranges::contains(filter.cores, core_of(engine));
    engines_.push_back((filter.cores.empty() || on_core) &&
                       (filter.engines.empty() || std::ranges::any_of(filter.engines, named)));
  }
}

bool Selection::has_layer(int64_t layer) const {
  return all_layers_ || std::ranges::binary_search(layers_, layer);
}

}  // namespace cimc::inline tools
