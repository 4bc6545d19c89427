#include "tools/stats/target_json.h"

#include "machine/target/target_keys.h"
#include "support/overloaded.h"
#include "tools/stats/breakdown.h"

namespace cimc::inline tools {
namespace {

Json array_json(const Target& target) {
  const CostTable& costs = target.costs;
  const auto arrays = static_cast<double>(target.cores.count * target.cores.arrays);
  return Json::object({
      {"activation_pj", costs.array.of_block(static_cast<double>(target.array.block_rows),
                                             static_cast<double>(target.array.block_cols))},
      {"activation_ns", costs.activation_ns},
      {"area_mm2", (costs.area_mm2.arrays + costs.area_mm2.converters) / arrays},
  });
}

}  // namespace

Json target_json(Target target) {
  Json json = Json::object();
  for (const TargetKey& key : target_keys(target)) {
    json.set(key.name,
             std::visit(Overloaded{[](std::vector<double>* list) { return Json::array(*list); },
                                   [](auto* value) { return Json(*value); }},
                        key.field));
  }
  return json.with(
      Json::object({{"area_mm2", target.costs.area_mm2.total()},
                    {"area_breakdown_mm2", shares_json(area_shares(target.costs.area_mm2))},
                    {"array", array_json(target)}}));
}

}  // namespace cimc::inline tools
