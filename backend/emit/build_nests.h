#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "backend/emit/weight_table.h"
#include "backend/loops/loop_program.h"
#include "backend/search/plan_space.h"

namespace cimc::inline backend {

/// What the graphs of a program share.
struct ProgramParts {
  Program program;
  WeightTable weights;
  /// Where the weights that stay in the weight buffer lie there, by their place in the program's.
  std::map<Range, int64_t> buffered;
};

/// A graph's loop program, and what else its segment and the debug information need.
struct GraphCode {
  /// One life of a buffer in the SRAM.
  struct Life {
    BufferId buffer = kNoBuffer;
    Range rows, pieces;
  };

  LoopProgram loops;
  std::vector<BufferId> in_dram;  // By value.
  std::vector<Life> lives;
  std::vector<DebugInfo::Group> groups;
  std::vector<DebugInfo::LineBuffer> line_buffers;
  int64_t loaded_bytes = 0;
};

/// Writes the loops of a schedule. It adds the sub-operators and the pieces to `parts`.
GraphCode build_nests(const GraphPlan& plan, const Resources& resources,
                      std::span<const std::vector<int64_t>> cores, ProgramParts& parts);

}  // namespace cimc::inline backend
