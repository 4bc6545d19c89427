#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "backend/loops/loop_program.h"
#include "backend/mapping/conv_shape.h"
#include "midend/stripes.h"

namespace cimc::inline backend {

/// A strided part of one image of a value.
struct Selection {
  int64_t image = 0;
  Strided rows, cols, channels;

  bool operator==(const Selection&) const = default;
};

/// Where the rows of one of a group's lines are, as the group goes through its passes and steps.
/// A buffer holds rows of [columns][channels], image after image.
class LineState {
 public:
  /// Rows of a selection that lie evenly spaced in one buffer.
  struct Run {
    Range rows;  // Counted within the selection.
    BufferId buffer = kNoBuffer;
    int64_t offset = 0, row_stride = 0, col_stride = 0;
    Range span;
  };

  Extent extent;
  int64_t element_bytes = 1;
  bool is_direct = false;     // It has no buffer in the SRAM.
  bool is_pipelined = false;  // Its steps count rows on through the images.
  BufferId dram = kNoBuffer;
  BufferId whole = kNoBuffer;                      // If it is kept.
  BufferId ring = kNoBuffer, passing = kNoBuffer;  // Otherwise, the two parts of its LineBuffer.
  int64_t pixel_bytes = 0, row_bytes = 0;

  /// Of the pass.
  Range cols, own_cols, channels;

  /// The buffer holds `rows` of each of `images`.
  void begin_pass(Range images, Range rows);
  void begin_step(const RowStep& step);

  /// The rows before `end` that have not been fetched yet. They then count as fetched.
  Range take_missing(int64_t image, int64_t end);

  void for_each_run(const Selection& s, auto visit) const {
    const int64_t first_row = (s.image - images_.begin) * image_rows_;
    const int64_t within = (s.cols.first - origin_col_) * pixel_bytes +
                           (s.channels.first - origin_channel_) * element_bytes;
    for (const Band& band : bands_) {
      const auto count_before = [&](int64_t row) {
        if (row <= s.rows.first) return int64_t{0};
        return s.rows.step == 0 ? s.rows.count
                                : std::min(ceil_div(row - s.rows.first, s.rows.step), s.rows.count);
      };
      const Range rows{count_before(band.rows.begin), count_before(band.rows.end)};
      if (rows.empty()) continue;
      const int64_t top =
          (first_row + s.rows.first + rows.begin * s.rows.step + band.shift) * row_bytes;
      const int64_t stride = s.rows.step * row_bytes;
      visit(Run{rows,
                band.buffer,
                top + within,
                rows.size() > 1 ? stride : row_bytes,
                s.cols.step * pixel_bytes,
                {top, top + (rows.size() - 1) * stride + row_bytes}});
    }
  }

 private:
  /// Row `r` of `rows` is row `r + shift` of the buffer.
  struct Band {
    Range rows;
    BufferId buffer = kNoBuffer;
    int64_t shift = 0;
  };

  std::vector<Band> bands_;
  Range images_;
  int64_t image_rows_ = 0, origin_col_ = 0, origin_channel_ = 0;
  int64_t ring_end_ = 0;          // The rows that the ring has taken so far.
  int64_t first_wanted_ = 0;      // The first row that the step may read.
  Range live_;                    // After the step.
  std::vector<int64_t> fetched_;  // By image of the pass: the end of its rows that are.
};

}  // namespace cimc::inline backend
