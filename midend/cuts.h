#pragma once

// Cuts the layers of a stage into groups.

#include <cstdint>
#include <optional>
#include <vector>

#include "midend/group_search.h"
#include "midend/options.h"

namespace cimc::inline midend {

/// Decides which values that are made and used up within `layers` wait in the SRAM: the smallest
/// first, while those alive at any layer fit `budget`.
void choose_kept(Planning& planning, Range layers, int64_t budget);

struct Cuts {
  std::vector<Group> groups;
  Estimate after;
  std::vector<double> scores;  // By layer: of the best way to reach its end, or infinite.
};

/// The cheapest cuts, by dynamic programming over the layer order.
std::optional<Cuts> search_cuts(const Planning& planning, Range layers, const Estimate& before);

/// The cuts of `threshold`, which streams each run of layers with large inputs and few weights, or
/// of `layerwise`, which streams none.
std::optional<Cuts> follow_rule(const Planning& planning, const PlanOptions& options);

}  // namespace cimc::inline midend
