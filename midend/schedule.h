#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "midend/cost_model.h"
#include "midend/dataflow.h"
#include "midend/estimate.h"

namespace cimc::inline midend {

/// Where a value is between the layer that makes it and those that read it.
enum class Home : uint8_t {
  kDram,    // Each pass has a window of it in the SRAM.
  kSram,    // Whole, from one group to the next.
  kStream,  // Only ever in a line buffer, within one group.
};

/// A layer's work on one split range of its output.
struct Piece {
  int64_t layer = 0;
  Range images;
  Box box;
  int64_t pass = 0;  // The pieces of a pass share their windows: a column strip, or one tile.
  bool direct = false;
  bool pin_weights = false;  // Keep them in the weight buffer for a later piece.

  Work work() const {
    return {images.size(), box.rows.size(), box.cols.size(), box.channels.size(), direct};
  }
  bool operator==(const Piece&) const = default;
};

struct Group {
  bool stream = false;  // Otherwise ping-pong.
  Range layers;
  int64_t stripes = 1, strips = 1;
  double estimated_cycles = 0;
};

/// In which order a graph's work is done. A row is in the SRAM from the first piece that touches it
/// to the last, so the order alone gives each line buffer its height.
struct Schedule {
  std::vector<Group> groups;
  std::vector<Piece> pieces;
  std::vector<Home> homes;  // By value.
  std::vector<Work> usual;  // By layer: the size of most of its pieces, which its mapping suits.
  Estimate estimate;

  /// Whether both give the same code.
  bool runs_like(const Schedule& other) const {
    return pieces == other.pieces && homes == other.homes && usual == other.usual;
  }

  int64_t next_pass() const { return pieces.empty() ? 0 : pieces.back().pass + 1; }
};

/// A schedule with nothing in it yet, and every value in DRAM.
Schedule empty_schedule(const Dataflow& flow);

std::string to_string(const Schedule& schedule, const Dataflow& flow);

/// Checks that the groups cover the layers in order, and that each value that outlives its group is
/// made whole. A breach is an internal error.
void verify(const Schedule& schedule, const Dataflow& flow);

}  // namespace cimc::inline midend
