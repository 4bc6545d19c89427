#include "backend/search/resources.h"

#include <algorithm>
#include <ranges>

#include "midend/traits.h"

namespace cimc::inline backend {
namespace {

struct Weighted {
  LayerRef ref;
  int64_t bytes = 0;
};

/// The layers that have weights, the largest first.
std::vector<Weighted> by_weight(std::span<const LayerRef> layers, const Target& target) {
  std::vector<Weighted> all;
  for (const LayerRef& ref : layers) {
    if (const int64_t cells = least_cells(ref, target); cells > 0) all.push_back({ref, cells});
  }
  std::ranges::stable_sort(all, std::greater{}, &Weighted::bytes);
  return all;
}

/// Gives the last `arrays` arrays of each core to the largest layers that fit them.
Resources with_stationary_layers(Resources resources, std::span<const Weighted> layers,
                                 int64_t arrays, const PlanOptions& options, const Score& score) {
  Target spare = resources.target;
  spare.cores.arrays = arrays;
  resources.target.cores.arrays -= arrays;
  const Estimator estimator(spare, score, false);
  std::vector<LayerRef> chosen;
  int64_t misses = 0;
  int64_t room = spare.cores.count * arrays * spare.array.rows * spare.array.cols;
  for (const auto& [ref, bytes] : layers) {
    if (bytes > room) continue;
    chosen.push_back(ref);
    std::vector<Placement> placements = place(chosen, options, estimator);
    if (placements.empty()) {
      chosen.pop_back();
      if (++misses == tuning::kPatience) break;
      continue;
    }
    room -= bytes;
    resources.placement = std::move(placements.back());
  }
  for (PlacedLayer& layer : resources.placement | std::views::values) {
    for (PlacedLayer::Shard& shard : layer.shards | std::views::join | std::views::join) {
      for (Seat& seat : shard.seats) seat.array += resources.target.cores.arrays;
    }
  }
  return resources;
}

/// Gives the weight buffer to the largest layers that fit it. Any others need room to pass through.
Resources with_buffered_layers(Resources resources, std::span<const Weighted> layers) {
  Target& target = resources.target;
  const auto is_free = [&](const Weighted& layer) {
    return !resources.placement.contains(layer.ref.layer);
  };
  int64_t all_bytes = 0;
  for (const Weighted& layer : layers | std::views::filter(is_free)) all_bytes += layer.bytes;
  const int64_t capacity = target.weight_buffer.bytes();
  const int64_t block = target.array.block_rows * target.array.block_cols;
  const int64_t passage =
      all_bytes <= capacity ? 0 : std::min((target.cores.count + 1) * block, capacity / 2);
  for (const Weighted& layer : layers | std::views::filter(is_free)) {
    if (resources.buffered_bytes + layer.bytes > capacity - round_up(passage, 1024)) continue;
    resources.buffered_bytes += layer.bytes;
    resources.in_weight_buffer.insert(layer.ref.layer);
  }
  if (passage > 0) target.weight_buffer.kib -= ceil_div(resources.buffered_bytes, 1024);
  return resources;
}

}  // namespace

std::vector<Resources> divide_chip(std::span<const LayerRef> layers, const Target& chip,
                                   int64_t cores, const PlanOptions& options, const Score& score) {
  Resources plain{.target = chip, .fetches_program = chip.array.rewritable && !options.steady};
  plain.target.cores.count = cores;
  if (plain.fetches_program) return {plain};

  std::vector<Resources> all;
  for (Placement& placement : place(layers, options, Estimator(plain.target, score, false)))
    all.emplace_back(plain).placement = std::move(placement);
  if (!chip.array.rewritable) return all;

  const std::vector<Weighted> weighted = by_weight(layers, chip);
  all.push_back(with_buffered_layers(plain, weighted));
  // Two arrays let a core write one while it computes with the other.
  const int64_t spare = chip.cores.arrays - 2;
  if (spare > 0 && all.back().in_weight_buffer.size() < weighted.size()) {
    all.push_back(with_buffered_layers(
        with_stationary_layers(plain, weighted, spare, options, score), weighted));
  }
  return all;
}

}  // namespace cimc::inline backend
