#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "backend/emit/top_graph.h"
#include "backend/memory/memory_plan.h"
#include "machine/format/program.h"

namespace cimc::inline backend {

/// Every `step`th of a range.
struct Strided {
  int64_t first = 0, count = 0, step = 1;

  static Strided of(Range range) { return {range.begin, range.size(), 1}; }
  Range span() const { return {first, first + (count - 1) * step + 1}; }
};

/// A part of an operand, and where it goes in a core's local buffer.
struct FeedRequest {
  bool is_operand = false;  // The second operand, rather than the input.
  int64_t image = 0;
  Strided rows, cols;
  Range channels;
  int64_t core = 0;
  DataId block = 0;
  int64_t address = 0, pixel_bytes = 0;
};

/// Rows of a result that lie evenly spaced in the SRAM.
struct OutputRun {
  Range rows;
  int64_t address = 0, row_stride = 0, col_stride = 0;
  std::span<const DataAccess> writes;
};

/// Emits the moves of features: between DRAM and the SRAM, and on to the local buffers.
class FeatureMover {
 public:
  FeatureMover(const Dataflow& flow, const Schedule& schedule, const MemoryPlan& plan,
               TopGraph& graph);

  /// `staging` is the part of the SRAM through which direct work passes.
  void begin_piece(int64_t piece, Range staging);

  /// Feeds a core. Rows that are still in DRAM are fetched first.
  void feed(const FeedRequest& request);

  /// Has `emit` write a block of the piece's output, run by run.
  void write_output(int64_t image, const Box& block,
                    const std::function<void(const OutputRun&)>& emit);

  /// Stores the piece's output if it is needed in DRAM.
  void end_piece();

  /// Fills in where the segment's tensors are in DRAM.
  void bind(Segment& segment);

  /// Between DRAM and the SRAM, so far.
  int64_t moved_bytes() const { return moved_bytes_; }

 private:
  /// A strided block of one value.
  struct Selection {
    ValueId value = 0;
    int64_t image = 0;
    Strided rows, cols, channels;
  };

  /// Bytes of DRAM that one value after another passes through.
  struct DramRegion {
    Range addresses;
    int64_t last_piece = 0;  // That uses its present value.
  };

  int64_t dram_address(ValueId value);
  /// Has the selection as its source, and no destination yet. It counts as moved.
  Transfer dram_transfer(const Selection& selection);
  std::vector<DataAccess> dram_accesses(const Selection& selection);
  DataAccess access(DataId data, const Selection& selection) const;
  int64_t address(const Buffer& buffer, int64_t row, const Selection& selection) const;
  DataId row_data(int64_t buffer, int64_t row);

  void fetch_missing(int64_t buffer, Strided rows);
  void feed_from_sram(int64_t buffer, const Selection& selection, Transfer to,
                      const FeedRequest& request);
  void feed_from_dram(const Selection& selection, Transfer to, const FeedRequest& request);
  void store(const Selection& selection, int64_t address, int64_t row_stride, int64_t col_stride,
             std::span<const DataAccess> reads);

  const Dataflow& flow_;
  const Schedule& schedule_;
  const MemoryPlan& plan_;
  TopGraph& graph_;
  int64_t piece_ = 0;
  RingAllocator staging_;
  std::vector<std::vector<DataId>> sram_rows_;  // By buffer.
  std::vector<std::vector<DataId>> dram_rows_;  // By value.
  std::vector<int64_t> dram_addresses_;         // By value.
  std::vector<DataId> dram_claims_;             // By value, for all its rows.
  std::vector<int64_t> last_pieces_;            // By value.
  std::vector<DramRegion> dram_regions_;
  int64_t dram_bytes_ = 0, moved_bytes_ = 0;
};

}  // namespace cimc::inline backend
