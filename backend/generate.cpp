#include "backend/generate.h"

#include "backend/emit/parameters.h"
#include "backend/memory/dram_limit.h"
#include "backend/passes/separate_windows.h"
#include "backend/passes/shapes_only.h"
#include "backend/search/autotune.h"

namespace cimc::inline backend {
namespace {

/// The program without its code.
Program skeleton(const Network& network, bool timing_only, const Target& target,
                 const PlanOptions& options) {
  Program program{.target = target,
                  .batch = options.batch,
                  .timing_only = timing_only,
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
  check_could_fit_dram(network, options.batch);
  const Network planned = separate_windows(shapes_only(network), target, options);
  verify(planned, "separating windows");
  const Program empty = skeleton(planned, network.timing_only, target, options);
  PlanSpace space(planned, empty, options);
  Candidate best = autotune(space, empty, options, measure);
  check_weights_fit_dram(best.emitted.parts.program.weight_bytes);
  return complete(std::move(best.emitted), best.plan, planned, network);
}

}  // namespace cimc::inline backend
