#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "backend/place/placement.h"
#include "backend/tiling/conv_blocking.h"
#include "midend/cost_model.h"
#include "midend/schedule.h"

namespace cimc::inline backend {

/// How a schedule's pieces run on the cores.
struct Lowering {
  std::vector<Mapping> mappings;    // By layer, for those on the arrays.
  std::vector<Blocking> blockings;  // By piece.
};

/// Chooses mappings and blocks for the layers of a graph, and so is the middle end's cost model.
class LayerPlanner : public CostModel {
 public:
  /// `placement` is empty on a rewritable target.
  LayerPlanner(const Graph& graph, const Target& target, const PlanOptions& options,
               const Placement& placement);

  const std::optional<PieceCost>& cost(int64_t layer, const Work& work) override;
  int64_t channel_grain(int64_t layer) const override;
  std::span<const int64_t> cores(int64_t layer) const override { return layers_[layer].cores; }

  Lowering lower(const Schedule& schedule);

  /// For a layer on the arrays.
  const ConvShape& shape(int64_t layer) const { return layers_[layer].shape; }
  const ResidentLayer* resident(int64_t layer) const { return layers_[layer].resident; }

 private:
  struct Plan {
    std::optional<PieceCost> cost;
    ConvPlan how;
  };
  struct LayerState {
    bool on_arrays = false;
    ConvShape shape;
    const ResidentLayer* resident = nullptr;
    std::vector<int64_t> cores;
    int64_t twin = 0;  // The first layer that plans alike, and holds the plans of both.
    std::map<Work, Plan> plans;
  };

  std::vector<int64_t> choose_cores(const Layer& layer, const LayerState& state) const;
  const Plan& plan(int64_t layer, const Work& work);
  std::optional<ConvPlan> search(int64_t layer, const Work& work);
  std::optional<Blocking> block(int64_t layer, const Mapping& mapping, const Work& work) const;

  const Graph& graph_;
  const Target& target_;
  const PlanOptions& options_;
  Preference preference_;
  std::vector<LayerState> layers_;
  std::map<std::array<int64_t, 16>, std::vector<Mapping>> candidates_;  // By shape.
};

}  // namespace cimc::inline backend
