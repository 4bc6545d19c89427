#pragma once

// The parts of the energy and of the area, under the names that the summary and JSON give them.

#include <string>
#include <string_view>
#include <vector>

#include "machine/cost/cost.h"
#include "tools/stats/json.h"

namespace cimc::inline tools {

struct Share {
  std::string_view name;
  double amount = 0;
};

std::vector<Share> energy_shares_uj(const EnergyBreakdown& pj);
std::vector<Share> area_shares(const AreaBreakdown& mm2);

Json shares_json(const std::vector<Share>& shares);

/// Such as ": dram 61%, arrays 20%, sram 9%", or nothing if all are 0.
std::string largest_text(std::vector<Share> shares);

}  // namespace cimc::inline tools
