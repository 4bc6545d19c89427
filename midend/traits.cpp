#include "midend/traits.h"

#include <algorithm>

#include "support/overloaded.h"

namespace cimc::inline midend {
namespace {

template <class Pick>
AxisMap axis_map(const Op& op, Pick axis, int64_t inputs, int64_t outputs) {
  return std::visit(
      Overloaded{[&](const Conv& conv) { return AxisMap(axis(conv), inputs, outputs); },
                 [&](const Pool& pool) { return AxisMap(axis(pool), inputs, outputs); },
                 [&](const Map&) { return AxisMap(Window{}, inputs, outputs); },
                 [&](const Resample& taps) { return AxisMap(axis(taps), inputs); }},
      op);
}

}  // namespace

Traits traits_of(const Graph& graph, const Layer& layer) {
  const int64_t outputs = graph.values[layer.output].extent.channels;
  return std::visit(
      Overloaded{[&](const Conv& conv) {
                   const int64_t inputs = layer.input.channels() / conv.groups;
                   return Traits{.on_arrays = true,
                                 .weights = inputs * outputs * conv.y.kernel * conv.x.kernel,
                                 .group_inputs = inputs,
                                 .group_outputs = outputs / conv.groups};
                 },
                 [](const Pool& pool) { return Traits{.taps = pool.y.kernel * pool.x.kernel}; },
                 [](const Map&) { return Traits{}; },
                 [](const Resample& resample) {
                   return Traits{.taps = resample.y.taps * resample.x.taps,
                                 .phases = resample.phases};
                 }},
      layer.op);
}

AxisMap row_map(const Layer& layer, const Extent& output) {
  return axis_map(
      layer.op, [](const auto& op) -> auto& { return op.y; }, layer.input.rows, output.rows);
}

AxisMap col_map(const Layer& layer, const Extent& output) {
  return axis_map(
      layer.op, [](const auto& op) -> auto& { return op.x; }, layer.input.cols, output.cols);
}

Extent operand_extent(const Graph& graph, const Layer& layer) {
  Extent extent{.channels = layer.operand.channels()};
  for (const Part& part : layer.operand.parts) {
    extent.rows = std::max(extent.rows, graph.values[part.value].extent.rows);
    extent.cols = std::max(extent.cols, graph.values[part.value].extent.cols);
  }
  return extent;
}

}  // namespace cimc::inline midend
