#include "backend/memory/dram_limit.h"

#include <fmt/format.h>

#include "machine/isa/limits.h"
#include "midend/dataflow.h"
#include "support/error.h"

namespace cimc::inline backend {

void refuse_dram(int64_t bytes) {
  throw Error("the program",
              fmt::format("its features take {} bytes of DRAM at once, and it can address {}",
                          bytes, kMaxNumber),
              "use a smaller input or batch");
}

void check_weights_fit_dram(int64_t bytes) {
  if (bytes <= kMaxNumber) return;
  throw Error(
      "the program",
      fmt::format("its weights take {} bytes of DRAM, and it can address {}", bytes, kMaxNumber),
      "compile the model in parts, or move layers to the host with --on-host");
}

void check_could_fit_dram(const Network& network, int64_t batch) {
  int64_t weights = 0;
  for (const auto& step : network.steps) {
    const auto* graph = std::get_if<Graph>(&step);
    if (graph == nullptr) continue;
    const Dataflow flow(*graph, batch);
    int64_t bytes = 0;
    for (ValueId value = 0; value < flow.value_count(); ++value) {
      if (flow.producer(value) < 0 || flow.is_output(value)) bytes += flow.bytes(value, batch);
    }
    if (bytes > kMaxNumber) refuse_dram(bytes);
    for (int64_t layer = 0; layer < flow.layer_count(); ++layer)
      weights += flow.traits(layer).weights;
  }
  check_weights_fit_dram(weights);
}

}  // namespace cimc::inline backend
