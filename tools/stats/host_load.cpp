#include "tools/stats/host_load.h"

#include <algorithm>

namespace cimc::inline tools {

HostLoad host_load(const Program& program) {
  const auto batch = static_cast<double>(program.batch);
  HostLoad load{.operations = 2 * static_cast<double>(program.debug.host_macs) * batch};
  const auto convert = [&](const std::vector<Binding>& side, const std::vector<TensorInfo>& own) {
    for (const Binding& binding : side) {
      const Edge& edge = binding.edge;
      if (std::ranges::contains(own, edge.tensor.name, &TensorInfo::name)) continue;
      load.add_conversion(static_cast<double>(edge.extent.size()) * batch,
                          byte_size(edge.tensor.type), edge.bytes);
    }
  };
  for (size_t i = 0; i < program.steps.size(); ++i) {
    const auto* segment = std::get_if<Segment>(&program.steps[i]);
    if (i > 0 && program.steps[i].index() != program.steps[i - 1].index()) ++load.crossings;
    if (segment == nullptr) continue;
    if (i > 0) convert(segment->inputs, program.inputs);
    if (i + 1 < program.steps.size()) convert(segment->outputs, program.outputs);
  }
  return load;
}

}  // namespace cimc::inline tools
