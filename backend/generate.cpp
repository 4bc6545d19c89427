#include "backend/generate.h"

#include "backend/emit/parameters.h"
#include "backend/search/autotune.h"

namespace cimc::inline backend {
namespace {

/// The program without its code.
Program skeleton(const Network& network, const Target& target, const PlanOptions& options) {
  Program program{.target = target,
                  .batch = options.batch,
                  .timing_only = network.timing_only,
                  .steady = options.steady,
                  .inputs = network.inputs,
                  .outputs = network.outputs};
  for (const auto& step : network.steps) {
    const auto* graph = std::get_if<Graph>(&step);
    if (graph == nullptr) continue;
    for (const Layer& layer : graph->layers)
      program.layers.push_back(layer_parameters(*graph, layer, target));
  }
  return program;
}

}  // namespace

Program generate(const Network& network, const Target& target, const PlanOptions& options,
                 const Measure& measure) {
  const Program empty = skeleton(network, target, options);
  PlanSpace space(network, empty, options);
  Candidate best = autotune(space, empty, options, measure);
  return complete(std::move(best.emitted), best.plan, network);
}

}  // namespace cimc::inline backend
