#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "backend/emit/line_state.h"
#include "backend/loops/nest_writer.h"
#include "backend/mapping/conv_shape.h"

namespace cimc::inline backend {

/// A place in a buffer.
struct Slot {
  BufferId buffer = kNoBuffer;
  int64_t offset = 0;

  DataNode data(Role role, int64_t size) const { return {role, buffer, {offset, offset + size}}; }
};

/// Hands out the slots of a buffer in turn.
struct SlotRing {
  BufferId buffer = kNoBuffer;
  int64_t bytes = 0, count = 0, next = 0;

  Slot take() { return {buffer, bytes * next++}; }
  bool still_holds(Slot slot) const { return slot.offset >= bytes * (next - count); }
};

/// A part of one image of a layer's output, or of what it reads.
struct Block {
  int64_t image = 0;
  Strided rows, cols;
  Range channels;

  int64_t size() const { return rows.count * cols.count * channels.size(); }
};

/// Rows of a result that lie evenly spaced in the SRAM.
struct OutputRun {
  Range rows;  // Counted within the block.
  int64_t offset = 0, row_stride = 0, col_stride = 0;
  DataNode data;
};

/// Adds the moves of one piece's features: between DRAM and the SRAM, and on to the local buffers.
class FeatureMover {
 public:
  /// Direct work passes through `staging`.
  FeatureMover(const GroupGraph& group, int64_t member, std::span<LineState> lines,
               SlotRing& staging, NestWriter& nest);

  /// Fetches what the piece's rows before `end` need, and the SRAM does not have yet.
  void fetch(int64_t image, int64_t end);

  /// Feeds a block of the layer's input, or of its second operand. Its pixels lie `pixel_bytes`
  /// apart.
  void feed(int64_t core, bool is_operand, const Block& block, Slot to, int64_t pixel_bytes);

  /// Calls `finish(run)` to write a block of the output, run by run.
  void write(const Block& block, auto finish) {
    LineState& line = lines_[member_.line];
    const Selection all = select_output(block);
    if (line.is_direct) {
      const int64_t pixel = all.channels.count * line.element_bytes, row = block.cols.count * pixel;
      const Slot slot = staging_.take();
      const int64_t bytes = block.rows.count * row;
      finish(OutputRun{
          {0, block.rows.count}, slot.offset, row, pixel, slot.data(Role::kDestination, bytes)});
      store(line, all, slot.offset, row, pixel, slot.data(Role::kSource, bytes));
      return;
    }
    line.for_each_run(all, [&](const LineState::Run& run) {
      finish(OutputRun{run.rows,
                       run.offset,
                       run.row_stride,
                       run.col_stride,
                       {Role::kDestination, run.buffer, run.span}});
    });
  }

  /// Stores rows of the output, if DRAM is to have them.
  void store(int64_t image, Range rows);

 private:
  struct Staged {
    const LineState* line = nullptr;
    Selection selection;
    Slot slot;
  };

  /// Fetches a block of direct work, unless another core's slice has just asked for it.
  Slot stage(const LineState& line, const Selection& selection);
  Selection select_output(const Block& block) const;
  void feed_part(int64_t core, LineState& line, const Selection& from, Transfer to, DataNode block);
  void store(const LineState& line, const Selection& selection, int64_t offset, int64_t row_stride,
             int64_t col_stride, DataNode data);

  const GroupGraph& group_;
  const GroupGraph::Member& member_;
  const Layer& layer_;
  std::span<LineState> lines_;
  SlotRing& staging_;
  NestWriter& nest_;
  std::deque<Staged> staged_;
};

}  // namespace cimc::inline backend
