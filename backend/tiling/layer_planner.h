#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "backend/search/resources.h"
#include "backend/tiling/conv_blocking.h"
#include "midend/cost_model.h"
#include "midend/dataflow.h"

namespace cimc::inline backend {

/// Chooses mappings and blocks for the layers of a graph, and so is the middle end's cost model.
class LayerPlanner : public CostModel {
 public:
  /// `table_bytes` has what each layer takes of the parameter table.
  LayerPlanner(const Dataflow& flow, std::span<const int64_t> table_bytes,
               const Resources& resources, const PlanOptions& options, const Estimator& estimator);

  const std::optional<PieceCost>& cost(int64_t layer, const Work& work) override {
    return entry(layer, work).cost;
  }
  Grain grain(int64_t layer) const override;
  std::span<const CoreLoad> cores(int64_t layer) const override;

  /// For work that has a cost.
  const LayerPlan& plan(int64_t layer, const Work& work) { return entry(layer, work).plan; }

 private:
  struct Entry {
    std::optional<PieceCost> cost;
    LayerPlan plan;
  };
  struct LayerState {
    ConvShape shape;  // If it runs on the arrays.
    Residency residency = Residency::kStreamed;
    const PlacedLayer* placed = nullptr;
    int64_t alike = 0;  // The first layer that plans alike, and holds the entries of both.
    std::map<Work, Entry> entries;
  };

  const Entry& entry(int64_t layer, const Work& work);
  std::optional<LayerPlan> search(int64_t layer, const Work& work);

  const Dataflow& flow_;
  std::span<const int64_t> table_bytes_;
  const Resources& resources_;
  const PlanOptions& options_;
  const Estimator& estimator_;
  std::vector<LayerState> layers_;
  std::map<ConvShape::Key, std::vector<Mapping>> candidates_;
};

}  // namespace cimc::inline backend
