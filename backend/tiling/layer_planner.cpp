#include "backend/tiling/layer_planner.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "backend/tiling/vector_blocking.h"
#include "support/error.h"

namespace cimc::inline backend {

LayerPlanner::LayerPlanner(const Graph& graph, const Target& target, const PlanOptions& options,
                           const Placement& placement)
    : graph_(graph), target_(target), options_(options), preference_(target, options.objective) {
  std::map<std::array<int64_t, 16>, int64_t> first_of_shape;
  for (const Layer& layer : graph.layers) {
    LayerState state{.on_arrays = std::holds_alternative<Conv>(layer.op),
                     .twin = std::ssize(layers_)};
    if (state.on_arrays) {
      state.shape = conv_shape(graph, layer, target);
      if (target.array.rewritable) {
        state.twin = first_of_shape.try_emplace(state.shape.key(), state.twin).first->second;
      } else {
        state.resident = &placement.at(&layer);
      }
    }
    state.cores = choose_cores(layer, state);
    layers_.push_back(std::move(state));
  }
}

std::vector<int64_t> LayerPlanner::choose_cores(const Layer& layer, const LayerState& state) const {
  if (state.resident != nullptr) {
    std::set<int64_t> cores;
    for (const auto& copy : state.resident->lanes) {
      for (const auto& slice : copy) {
        for (const ResidentLayer::Lane& lane : slice) cores.insert(lane.core);
      }
    }
    return {cores.begin(), cores.end()};
  }
  // Queues run in order, so in a pipeline a vector layer would hold up any core but its source's.
  for (size_t i = 0; i < layers_.size() && !target_.array.rewritable; ++i) {
    if (graph_.layers[i].output == layer.input.parts.back().value) return layers_[i].cores;
  }
  std::vector<int64_t> all(target_.cores.count);
  std::ranges::iota(all, 0);
  return all;
}

const std::optional<PieceCost>& LayerPlanner::cost(int64_t layer, const Work& work) {
  return plan(layer, work).cost;
}

int64_t LayerPlanner::channel_grain(int64_t layer) const {
  constexpr int64_t kUsual = 16;
  const LayerState& state = layers_[layer];
  const int64_t group = state.shape.groups > 1 ? state.shape.out_channels : 1;
  return round_up(state.resident != nullptr ? state.resident->mapping.tile.pixel_outputs() : kUsual,
                  group);
}

const LayerPlanner::Plan& LayerPlanner::plan(int64_t layer, const Work& work) {
  std::map<Work, Plan>& plans = layers_[layers_[layer].twin].plans;
  if (const auto known = plans.find(work); known != plans.end()) return known->second;
  const std::optional<ConvPlan> how = search(layer, work);
  if (!how && !work.direct) {
    ensure(!layers_[layer].on_arrays, "a mapping that fits a core has no blocks");
    const int64_t need = least_local_bytes(graph_, graph_.layers[layer]);
    throw Error(
        fmt::format("layer '{}'", graph_.layers[layer].name),
        fmt::format("it does not fit the local buffer: one output needs {} bytes, and there are {}",
                    need, target_.local_bytes()),
        fmt::format("use a target with cores.local_kib = {} or more", ceil_div(need, 1024)));
  }
  return plans[work] = how ? Plan{how->blocking.cost, *how} : Plan{};
}

std::optional<ConvPlan> LayerPlanner::search(int64_t layer, const Work& work) {
  const LayerState& state = layers_[layer];
  if (!state.on_arrays || state.resident != nullptr) {
    const Mapping mapping = state.resident != nullptr ? state.resident->mapping : Mapping{};
    return block(layer, mapping, work).transform([&](const Blocking& b) {
      return ConvPlan{mapping, b};
    });
  }
  const ConvShape shape = state.shape.with_outputs(work.channels);
  std::vector<Mapping>& candidates = candidates_[shape.key()];
  if (candidates.empty())
    candidates = mapping_candidates(shape, target_, options_, graph_.layers[layer].name);
  return choose_mapping(shape, candidates, work, target_, preference_);
}

std::optional<Blocking> LayerPlanner::block(int64_t layer, const Mapping& mapping,
                                            const Work& work) const {
  const LayerState& state = layers_[layer];
  if (!state.on_arrays) {
    return block_vector(graph_, graph_.layers[layer], work, std::ssize(state.cores), target_,
                        preference_);
  }
  return block_conv(
      state.shape.with_outputs(work.channels), mapping, work, target_, preference_,
      state.resident != nullptr ? std::optional(state.resident->spread) : std::nullopt);
}

Lowering LayerPlanner::lower(const Schedule& schedule) {
  Lowering lowering;
  for (int64_t layer = 0; layer < std::ssize(layers_); ++layer) {
    lowering.mappings.push_back(plan(layer, schedule.usual[layer]).how.mapping);
  }
  // All pieces of a layer have one mapping, so that they share its weights.
  std::map<std::pair<int64_t, Work>, Blocking> known;
  for (const Piece& piece : schedule.pieces) {
    const auto [entry, is_new] = known.try_emplace({piece.layer, piece.work()});
    if (is_new)
      entry->second = block(piece.layer, lowering.mappings[piece.layer], piece.work()).value();
    lowering.blockings.push_back(entry->second);
  }
  return lowering;
}

}  // namespace cimc::inline backend
