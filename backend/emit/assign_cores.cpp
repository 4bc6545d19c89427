#include "backend/emit/assign_cores.h"

#include <ranges>

namespace cimc::inline backend {

std::vector<std::vector<int64_t>> assign_cores(const GraphPlan& plan, int64_t cores) {
  std::vector<std::vector<int64_t>> assigned;
  int64_t turn = 0;
  for (const auto& [index, layer] : plan.layers | std::views::enumerate) {
    std::vector<int64_t>& own = assigned.emplace_back();
    for (const CoreLoad& bound : plan.costs->cores(index)) own.push_back(bound.core);
    if (!own.empty()) continue;
    const int64_t count = layer.blocking.cores();
    if (count == cores) turn = 0;  // Cores that keep their places keep most of their fields.
    for (int64_t i = 0; i < count; ++i) own.push_back(turn++ % cores);
  }
  return assigned;
}

}  // namespace cimc::inline backend
