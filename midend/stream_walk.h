#pragma once

#include <cstdint>
#include <vector>

#include "midend/stream.h"

namespace cimc::inline midend {

inline constexpr int64_t kFewStripes = 8;

/// Walks a stream group under one plan at a time, to size it, to price it or to list its pieces.
class StreamWalk {
 public:
  StreamWalk(const Planning& planning, Range layers);

  /// The images that every layer has, or 0 if they differ.
  int64_t all_images() const;

  void set_passes(int64_t images, int64_t strips);

  void set_stripes(const StreamPlan& plan);

  bool outgrows_weight_buffer() const;

  /// Whether the live rows never exceed the SRAM, with `reserve` bytes set aside.
  bool fits(int64_t reserve);

  int64_t scratch_bytes() const;

  Estimate estimate(Estimate total);

  void append_to(Schedule& schedule);

 private:
  /// A value that the group touches.
  struct Line {
    struct Reader {
      int64_t stage = 0;
      const Read* read = nullptr;
    };
    ValueId value = 0;
    int64_t maker = -1;  // A stage, or -1 if the value comes from before the group.
    bool outlives = false, kept = false, fetched = false, stored = false;
    Range channels;
    std::vector<Reader> readers;
    int64_t cols = 0, row_bytes = 0;  // In the widest strip.
    double row_traffic = 0;
  };

  /// A layer of the group.
  struct Stage {
    struct Input {
      int64_t line = 0;
      const Read* read = nullptr;
    };
    int64_t layer = 0, rows = 0, line = 0;
    std::vector<Input> inputs;
    int64_t stripe = 0;
    int64_t lead = 0;  // Its first stripe is taller by this, so that its readers have their halos.
    int64_t lag = 0;   // Its last may be taller by this, so that it ends with the first stage.
    int64_t mean_cols = 0;
    int64_t done = 0;  // Rows, while walking.
  };

  /// The stages that keep their weights in the weight buffer, and their bytes.
  struct Pins {
    std::vector<bool> stages;
    int64_t bytes = 0;
  };

  int64_t add_line(ValueId value);

  /// The columns of each line in a strip: its share if it leaves the group, and its readers' halos.
  std::vector<Range> columns(int64_t strip) const;

  void size_rows(Line& line) const;

  /// A kept value comes and goes row by row only if one pass covers it.
  bool is_whole(const Line& line) const;

  /// The first row that must stay in the SRAM. It is at least `known`, the last answer.
  int64_t first_needed(const Line& line, int64_t known) const;

  /// The rows that a step fetches or stores.
  int64_t moving_rows(const Line& line) const;

  /// Room for rows on their way to or from DRAM, and for the holes that rows leave between them.
  int64_t spare_bytes(const Line& line) const;

  /// Calls `visit(stage, rows)` for each stripe of a pass, while it returns true. It sets `done`.
  template <class Visit>
  bool walk(Visit visit);

  /// The same for each piece. One that is cut from a stripe still gives every core two blocks.
  template <class Visit>
  bool walk_pieces(Visit visit);

  Work work(const Stage& stage) const;

  const PieceCost& cost(const Stage& stage) const;

  /// By stage. A vector stage on another branch is fed while the stage before it still computes.
  std::vector<PieceCost> overlapped_costs() const;

  /// Pins the largest weights first, while the others have room to pass through. Small ones are the
  /// ones that the DRAM channel can fetch again without falling behind.
  Pins choose_pins() const;

  const Planning& planning_;
  const Dataflow& flow_;
  Range layers_;
  std::vector<Line> lines_;
  std::vector<Stage> stages_;
  int64_t images_ = 1, strips_ = 1, passes_ = 1;
  bool in_place_ = false, pins_weights_ = true;
};

}  // namespace cimc::inline midend
