#include "backend/tiling/layer_planner.h"

#include <fmt/format.h>

#include <ranges>

#include "backend/tiling/vector_blocking.h"
#include "support/error.h"

namespace cimc::inline backend {

LayerPlanner::LayerPlanner(const Dataflow& flow, std::span<const int64_t> table_bytes,
                           const Resources& resources, const PlanOptions& options,
                           const Estimator& estimator)
    : flow_(flow),
      table_bytes_(table_bytes),
      resources_(resources),
      options_(options),
      estimator_(estimator) {
  std::map<std::pair<ConvShape::Key, Residency>, int64_t> first_of_kind;
  for (const auto& [index, layer] : flow.graph().layers | std::views::enumerate) {
    LayerState& state = layers_.emplace_back();
    state.residency = resources.residency(layer);
    state.alike = index;
    if (state.residency == Residency::kArrays) state.placed = &resources.placement.at(&layer);
    if (!flow.traits(index).on_arrays) continue;
    state.shape = conv_shape(flow.graph(), layer, resources.target);
    if (state.placed == nullptr)
      state.alike =
          first_of_kind.try_emplace({state.shape.key(), state.residency}, index).first->second;
  }
}

CostModel::Grain LayerPlanner::grain(int64_t layer) const {
  constexpr int64_t kUsualChannels = 16;
  const LayerState& state = layers_[layer];
  const int64_t group = state.shape.groups > 1 ? state.shape.out_channels : 1;
  if (state.placed == nullptr || !flow_.traits(layer).on_arrays)
    return {1, round_up(kUsualChannels, group)};
  const Mapping& mapping = state.placed->mapping;
  return {mapping.tile.y.advance * mapping.shape.y.phases,
          round_up(mapping.tile.pixel_outputs(), group)};
}

std::span<const CoreLoad> LayerPlanner::cores(int64_t layer) const {
  const PlacedLayer* placed = layers_[layer].placed;
  return placed != nullptr ? placed->cores : std::span<const CoreLoad>();
}

const LayerPlanner::Entry& LayerPlanner::entry(int64_t layer, const Work& work) {
  std::map<Work, Entry>& entries = layers_[layers_[layer].alike].entries;
  if (const auto known = entries.find(work); known != entries.end()) return known->second;
  std::optional<LayerPlan> plan = search(layer, work);
  if (!plan && work.direct) return entries[work];
  if (!plan) {
    ensure(!flow_.traits(layer).on_arrays, "a mapping that fits a core has no blocks");
    const Layer& source = flow_.graph().layers[layer];
    const int64_t need = least_local_bytes(flow_.graph(), source);
    throw Error(
        fmt::format("layer '{}'", source.name),
        fmt::format("it does not fit the local buffer: one output needs {} bytes, and there are {}",
                    need, resources_.target.local_bytes()),
        fmt::format("use a target with cores.local_kib = {} or more", ceil_div(need, 1024)));
  }
  PieceCost cost = plan->blocking.cost;
  cost.table_bytes = table_bytes_[layer] * work.channels / flow_.output_extent(layer).channels;
  if (flow_.traits(layer).on_arrays)
    cost.table_bytes +=
        kSubOperatorBytes * plan->mapping.out_slices() * plan->mapping.sub_operators;
  // The mapping was chosen for a part of the channels, and serves them all.
  plan->mapping.shape.groups = layers_[layer].shape.groups;
  plan->mapping.shape.out_channels = layers_[layer].shape.out_channels;
  return entries[work] = {cost, *plan};
}

std::optional<LayerPlan> LayerPlanner::search(int64_t layer, const Work& work) {
  const LayerState& state = layers_[layer];
  const Layer& source = flow_.graph().layers[layer];
  const auto with = [](const Mapping& mapping, const std::optional<Blocking>& blocking) {
    return blocking.transform([&](const Blocking& b) { return LayerPlan{mapping, b}; });
  };
  if (!flow_.traits(layer).on_arrays) {
    const int64_t count =
        state.placed != nullptr ? std::ssize(cores(layer)) : resources_.target.cores.count;
    return with({}, block_vector(flow_.graph(), source, work, count, estimator_));
  }
  if (const PlacedLayer* placed = state.placed)
    return with(placed->mapping,
                block_stationary(placed->mapping, placed->replication, work, estimator_));
  const ConvShape shape = state.shape.with_outputs(work.channels);
  std::vector<Mapping>& candidates = candidates_[shape.key()];
  if (candidates.empty())
    candidates = mapping_candidates(shape, resources_.target, options_, source.name);
  return choose_mapping(candidates, state.residency, work, estimator_);
}

}  // namespace cimc::inline backend
