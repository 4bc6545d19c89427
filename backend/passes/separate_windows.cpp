#include "backend/passes/separate_windows.h"

#include <cmath>
#include <optional>
#include <utility>

#include "backend/tiling/vector_blocking.h"
#include "midend/tuning.h"

namespace cimc::inline backend {
namespace {

/// A value that holds the operand's codes as they are, whatever scales and zero points it mixes.
Quantization quantization_of(const Graph& graph, const Operand& operand) {
  Quantization all;
  for (const Part& part : operand.parts) {
    const Quantization& own = graph.values[part.value].quantization;
    for (int64_t i = 0; i < part.count; ++i) {
      all.scale.push_back(own.scale[part.first + i * part.step]);
      all.origin.push_back(static_cast<float>(own.zero_of(part.first + i * part.step)));
    }
  }
  return all;
}

struct Separated {
  Value between;
  Layer first, second;
};

/// `between` is to be the graph's next value.
Separated separate(const Graph& graph, const Layer& layer, bool is_vertical_first) {
  const auto id = static_cast<ValueId>(graph.values.size());
  const Value& output = graph.values[layer.output];
  const std::string suffix = is_vertical_first ? " (vertical)" : " (horizontal)";
  Separated parts{{output.name + suffix, output.extent, quantization_of(graph, layer.input)},
                  {layer.name + suffix, "MaxPool", layer.op, layer.input, {}, id},
                  layer};
  Pool &first = std::get<Pool>(parts.first.op), &second = std::get<Pool>(parts.second.op);
  Extent& extent = parts.between.extent;
  if (is_vertical_first) {
    first.x = second.y = {};
    extent.cols = layer.input.cols;
  } else {
    first.y = second.x = {};
    extent.rows = layer.input.rows;
  }
  for (int64_t channel = 0; channel < extent.channels; ++channel)
    parts.first.epilogue.bias.push_back(parts.between.quantization.zero_of(channel));
  parts.second.input = {{{id, 0, extent.channels}}, extent.rows, extent.cols};
  return parts;
}

/// Compares the ways to run one pool, each as if it had the chip to itself.
class PoolPrices {
 public:
  PoolPrices(Graph& graph, const Target& target, const PlanOptions& options)
      : graph_(graph), target_(target), options_(options) {}

  std::optional<Separated> cheaper_than(const Layer& layer) const {
    // Time alone picks the blocks that set the rate of energy against time.
    const Cost whole = cost(layer, Score(Objective::kLatency, {}, target_));
    if (std::isinf(whole.cycles)) return std::nullopt;
    const Score score(options_.objective, whole, target_);
    // A further layer costs the schedule a little too, so a gain within the model's error is none.
    double least = score(cost(layer, score)) / tuning::kModelError;
    std::optional<Separated> best;
    for (const bool is_vertical_first : {false, true}) {
      Separated parts = separate(graph_, layer, is_vertical_first);
      const double price = score(cost(parts, score));
      if (price >= least || std::isnan(price)) continue;
      least = price;
      best = std::move(parts);
    }
    return best;
  }

 private:
  Cost cost(const Separated& parts, const Score& score) const {
    graph_.values.push_back(parts.between);
    // Layer by layer, the map between the two goes to DRAM and back.
    const bool is_spilled = options_.schedule == ScheduleKind::kLayerwise;
    Cost both =
        cost(parts.first, score, is_spilled ? 2 * options_.batch * parts.between.extent.size() : 0);
    both += cost(parts.second, score);
    graph_.values.pop_back();
    return both;
  }

  Cost cost(const Layer& layer, const Score& score, int64_t dram_bytes = 0) const {
    const Estimator estimator(target_, score, false);
    const Extent& out = graph_.values[layer.output].extent;
    const Work work{out.images * options_.batch, out.rows, out.cols, out.channels};
    const auto blocking = block_vector(graph_, layer, work, target_.cores.count, estimator);
    if (!blocking) return {.cycles = HUGE_VAL};
    const auto bytes = static_cast<double>(dram_bytes);
    Estimate total{{.cycles = blocking->cost.cycles + estimator.dram_cycles(bytes)}};
    estimator.count(total, blocking->cost, 1, bytes);
    return total;
  }

  Graph& graph_;  // It is left as it was found.
  const Target& target_;
  const PlanOptions& options_;
};

bool is_separable(const Layer& layer) {
  const auto* pool = std::get_if<Pool>(&layer.op);
  return pool != nullptr && pool->maximum && pool->y.kernel > 1 && pool->x.kernel > 1;
}

/// Windows that share no inputs, as those of a global pool, have no taps to save.
bool overlaps(const Pool& pool, const Extent& output) {
  return (output.rows > 1 && pool.y.span() > pool.y.stride) ||
         (output.cols > 1 && pool.x.span() > pool.x.stride);
}

void separate_windows(Graph& graph, const Target& target, const PlanOptions& options) {
  const PoolPrices prices(graph, target, options);
  for (Layer& layer : std::exchange(graph.layers, {})) {
    std::optional<Separated> parts;
    if (is_separable(layer) &&
        overlaps(std::get<Pool>(layer.op), graph.values[layer.output].extent)) {
      parts = prices.cheaper_than(layer);
    }
    if (parts) {
      graph.values.push_back(std::move(parts->between));
      graph.layers.push_back(std::move(parts->first));
    }
    graph.layers.push_back(std::move(parts ? parts->second : layer));
  }
}

}  // namespace

Network separate_windows(Network network, const Target& target, const PlanOptions& options) {
  for (auto& step : network.steps) {
    if (auto* graph = std::get_if<Graph>(&step)) separate_windows(*graph, target, options);
  }
  return network;
}

}  // namespace cimc::inline backend
