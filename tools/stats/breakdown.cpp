#include "tools/stats/breakdown.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <ranges>

namespace cimc::inline tools {

std::vector<Share> energy_shares_uj(const EnergyBreakdown& pj) {
  std::vector<Share> shares = {{"arrays", pj.arrays},
                               {"converters", pj.converters},
                               {"array_writes", pj.array_writes},
                               {"vector", pj.vector},
                               {"local", pj.local},
                               {"sram", pj.sram},
                               {"weight_buffer", pj.weight_buffer},
                               {"control", pj.control},
                               {"wires", pj.wires},
                               {"dram", pj.dram},
                               {"leakage", pj.leakage},
                               {"host", pj.host}};
  for (Share& share : shares) share.amount /= 1e6;
  return shares;
}

std::vector<Share> area_shares(const AreaBreakdown& mm2) {
  return {{"arrays", mm2.arrays},
          {"converters", mm2.converters},
          {"vector", mm2.vector},
          {"local", mm2.local},
          {"sram", mm2.sram},
          {"weight_buffer", mm2.weight_buffer},
          {"control", mm2.control},
          {"wires", mm2.wires},
          {"dram_interface", mm2.dram_interface}};
}

Json shares_json(const std::vector<Share>& shares) {
  Json json = Json::object();
  for (const Share& share : shares) json.set(share.name, share.amount);
  return json;
}

std::string largest_text(std::vector<Share> shares) {
  constexpr int kShown = 3;
  double total = 0;
  for (const Share& share : shares) total += share.amount;
  std::ranges::stable_sort(shares, std::greater{}, &Share::amount);
  std::string text;
  for (const Share& share : shares | std::views::take(kShown)) {
    if (share.amount == 0) break;
    text += fmt::format("{} {} {:.0f}%", text.empty() ? ':' : ',', share.name,
                        100 * share.amount / total);
  }
  return text;
}

}  // namespace cimc::inline tools
