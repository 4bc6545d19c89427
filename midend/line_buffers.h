#pragma once

#include <cstdint>
#include <vector>

#include "midend/group_graph.h"
#include "midend/stripes.h"

namespace cimc::inline midend {

/// The largest part of a line that one pass covers.
struct LineWindow {
  int64_t images = 1, cols = 0, channels = 0;
  double mean_cols = 0;
};

/// By line.
std::vector<LineWindow> line_windows(const GroupGraph& group, const Tiling& tiling, Detail detail);

/// The SRAM of a line that is not kept. A 3x3 kernel that reads stripes of 8 rows needs a ring of
/// 10. If compact, it needs a ring of 4, for the 2 rows that one step leaves to the next, and 6
/// rows that are free again once it has run.
struct LineBuffer {
  int64_t ring_rows = 0;  // They are the line's for as long as the group runs.
  int64_t step_rows = 0;  // They are the line's only while `layers` run, in each step.
  int64_t row_bytes = 0;
  Range layers;
  int64_t overwrites = -1;  // The line whose `step_rows` it takes over, as Dataflow::overwritable.
};

/// By line.
std::vector<LineBuffer> line_buffers(const GroupGraph& group, const Tiling& tiling,
                                     const Stripes& stripes, std::span<const LineWindow> windows);

}  // namespace cimc::inline midend
