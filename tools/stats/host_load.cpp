#include "tools/stats/host_load.h"

#include <algorithm>

#include "support/overloaded.h"

namespace cimc::inline tools {

HostLoad host_load(const Program& program) {
  const auto batch = static_cast<double>(program.batch);
  HostLoad load;
  bool has_steps = false, is_recorded = false;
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
                            has_steps = true;
                            is_recorded |= host.work.bytes > 0;
                          },
                          [&](const Segment& segment) {
                            if (i > 0) convert(segment.inputs, program.inputs);
                            if (i + 1 < program.steps.size())
                              convert(segment.outputs, program.outputs);
                          }},
               step);
  }
  // A program from format 1 has only the products of all its steps together.
  if (has_steps && !is_recorded) {
    load.add({.macs = program.debug.host_macs, .lower_bound = true}, batch);
  }
  return load;
}

}  // namespace cimc::inline tools
