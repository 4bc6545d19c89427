#include "backend/passes/shapes_only.h"

#include "support/overloaded.h"

namespace cimc::inline backend {
namespace {

// The bindings name every member, so a new one does not compile until it is copied too.

Op shapes_only(const Op& op) {
  return std::visit(Overloaded{[](const Conv& conv) -> Op {
                                 const auto& [y, x, groups, codes] = conv;
                                 return Conv{y, x, groups};
                               },
                               [](const auto& other) -> Op { return other; }},
                    op);
}

Graph shapes_only(const Graph& graph) {
  const auto& [values, layers, inputs, outputs] = graph;
  Graph copy{values, {}, inputs, outputs};
  for (const auto& [name, kind, op, input, operand, output, macs, epilogue] : layers)
    copy.layers.push_back({name, kind, shapes_only(op), input, operand, output, macs, epilogue});
  return copy;
}

}  // namespace

Network shapes_only(const Network& network) {
  const auto& [name, opset, inputs, outputs, steps, host_macs, timing_only] = network;
  Network copy{name, opset, inputs, outputs, {}, host_macs, true};
  for (const auto& step : steps) {
    std::visit(Overloaded{[&](const Graph& graph) { copy.steps.emplace_back(shapes_only(graph)); },
                          [&](const HostStep& host) {
                            copy.steps.emplace_back(HostStep{{}, host.ops, host.work});
                          }},
               step);
  }
  return copy;
}

}  // namespace cimc::inline backend
