#pragma once

// All that planning needs to know of an operator. Each answer comes from a visit without a
// catch-all, so a new operator does not compile until it has its own.

#include <cstdint>

#include "ir/graph.h"
#include "midend/axis_map.h"

namespace cimc::inline midend {

struct Traits {
  bool on_arrays = false;  // Otherwise the vector unit runs it alone.
  int64_t weights = 0;
  int64_t taps = 1;    // The inputs that the vector unit reads for one output.
  int64_t phases = 1;  // The input has this many sets of channels, which outputs choose among.
  /// Each `group_outputs` adjacent output channels read `group_inputs` input channels.
  int64_t group_inputs = 1, group_outputs = 1;
};

Traits traits_of(const Graph& graph, const Layer& layer);

/// How a layer's output rows, or columns, read those of its input operand.
AxisMap row_map(const Layer& layer, const Extent& output);
AxisMap col_map(const Layer& layer, const Extent& output);

/// The size of the layer's second operand, without the axes along which all its parts repeat.
Extent operand_extent(const Graph& graph, const Layer& layer);

}  // namespace cimc::inline midend
