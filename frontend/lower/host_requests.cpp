#include "frontend/lower/host_requests.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <ranges>

#include "frontend/lower/lossless.h"
#include "frontend/source/work.h"
#include "support/error.h"

namespace cimc::inline frontend::importer {
namespace {

/// A name matches itself even where it has brackets or stars of its own.
bool matches(const std::string& pattern, const Node& node) {
  const auto fits = [&](const std::string& name) {
    return name == pattern || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  };
  return fits(node.name) || std::ranges::any_of(node.origins, fits);
}

[[noreturn]] void matches_nothing(const SourceGraph& source, const std::string& pattern) {
  constexpr size_t kExamples = 3;
  std::vector<std::string> names;
  for (const Node& node : source.nodes | std::views::reverse | std::views::take(kExamples)) {
    names.push_back(fmt::format("'{}'", node.name));
  }
  throw Error(
      source.path,
      fmt::format("--on-host '{}' matches no node that is left after folding constants", pattern),
      fmt::format("give a whole name such as {}, with * for any part of it",
                  fmt::join(names, " or ")));
}

}  // namespace

std::vector<std::string> host_requests(const SourceGraph& source, const ImportOptions& options) {
  auto reasons = std::ranges::to<std::vector<std::string>>(reasons_to_stay_exact(source));
  for (auto [node, reason] : std::views::zip(source.nodes, reasons)) {
    const auto forced = options.forced_to_host.find(node.name);
    // A ConvTranspose names a layer without weights too, and products stay on the arrays.
    if (forced != options.forced_to_host.end() && count_macs(source, node) == 0)
      reason = forced->second;
  }
  for (const std::string& pattern : options.on_host) {
    bool used = false;
    for (auto [node, reason] : std::views::zip(source.nodes, reasons)) {
      if (!matches(pattern, node)) continue;
      reason = kAskedForByUser;
      used = true;
    }
    if (!used) matches_nothing(source, pattern);
  }
  return reasons;
}

}  // namespace cimc::inline frontend::importer
