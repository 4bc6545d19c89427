#include "tools/stats/host_load.h"

#include <algorithm>

#include "support/overloaded.h"

namespace cimc::inline tools {

HostLoad host_load(const Program& program) {
  const auto batch = static_cast<double>(program.batch);
  HostLoad load;
  int64_t recorded_macs = 0;
  const auto convert = [&](const std::vector<Binding>& side, const std::vector<TensorInfo>& own) {
    for (const Binding& binding : side) {
      const Edge& edge = binding.edge;
      if (std::ranges::contains(own, edge.tensor.name, &TensorInfo::name)) continue;
      load.add_conversion(static_cast<double>(edge.extent.size()) * batch,
                          byte_size(edge.tensor.type), edge.bytes);
    }
  };
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const auto& step = program.steps[i];
    if (i > 0 && step.index() != program.steps[i - 1].index()) ++load.crossings;
    std::visit(Overloaded{[&](const HostStep& host) {
                            load.add(host.work, batch);
                            recorded_macs += host.work.macs;
                          },
                          [&](const Segment& segment) {
                            if (i > 0) convert(segment.inputs, program.inputs);
                            if (i + 1 < program.steps.size())
                              convert(segment.outputs, program.outputs);
                          }},
               step);
  }
  // Format 1 has only the products of all steps together.
  load.add({.macs = std::max<int64_t>(program.debug.host_macs - recorded_macs, 0)}, batch);
  return load;
}

}  // namespace cimc::inline tools
