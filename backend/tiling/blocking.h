#pragma once

// A piece is cut into blocks that fit, with their halos, in a core's local buffer and accumulators.
// The cores go through them in rounds.

#include <array>
#include <cstdint>
#include <utility>

#include "machine/target/target.h"
#include "midend/cost_model.h"
#include "midend/counts.h"

namespace cimc::inline backend {

/// How one axis is cut. Each round takes `ways` adjacent blocks of at most `tiles` tiles, which
/// advance by `grain` outputs. All rounds but the last are alike, so they make a loop.
struct AxisCut {
  int64_t tiles = 1, grain = 1, ways = 1;

  constexpr int64_t rounds(int64_t size) const { return ceil_div(size, tiles * grain * ways); }

  /// The outputs of a round.
  constexpr int64_t span(int64_t size) const {
    return round_up(ceil_div(ceil_div(size, grain), rounds(size)), ways) * grain;
  }
  constexpr int64_t largest(int64_t size) const { return std::min(size, span(size) / ways); }

  /// Earlier ways get the larger blocks. It is empty if there are more ways than tiles.
  constexpr Range block(int64_t size, int64_t round, int64_t way) const {
    const Range all = nth_part(size, span(size), round);
    const int64_t count = ceil_div(all.size(), grain), each = count / ways, more = count % ways;
    const auto start = [&](int64_t i) {
      return std::min(all.begin + (i * each + std::min(i, more)) * grain, all.end);
    };
    return {start(way), start(way + 1)};
  }

  /// That are not empty.
  constexpr int64_t blocks(int64_t size) const {
    const int64_t full = rounds(size) - 1;
    return full * ways + std::min(ways, ceil_div(size - full * span(size), grain));
  }
};

/// A piece as planes of equal size that share no inputs: its images, times the phases of a dilated
/// kernel. A round can take several of the innermost kind of which there is more than one.
struct Planes {
  Planes(const Work& work, int64_t row_phases, int64_t col_phases)
      : counts{work.images, std::min(row_phases, work.rows), std::min(col_phases, work.cols)},
        shared(col_phases > 1   ? 2
               : row_phases > 1 ? 1
                                : 0),
        rows(ceil_div(work.rows, row_phases)),
        cols(ceil_div(work.cols, col_phases)) {}

  int64_t size() const { return counts[0] * counts[1] * counts[2]; }
  int64_t rounds(int64_t ways) const {
    return size() / counts[shared] * ceil_div(counts[shared], ways);
  }

  std::array<int64_t, 3> counts;  // Images, phases of rows and phases of columns.
  size_t shared;
  int64_t rows, cols;
};

/// The blocks of a round.
struct Grid {
  int64_t planes = 1;
  AxisCut rows, cols;

  int64_t ways() const { return planes * rows.ways * cols.ways; }
  int64_t rounds(const Planes& all) const {
    return all.rounds(planes) * rows.rounds(all.rows) * cols.rounds(all.cols);
  }
  int64_t blocks(const Planes& all) const {
    return all.size() * rows.blocks(all.rows) * cols.blocks(all.cols);
  }
};

/// It also serves every smaller piece of the layer.
struct Blocking {
  Grid grid;
  int64_t slices = 1;  // Of the output channels, that different cores work on in a round.
  int64_t depth = 1;   // The blocks of a round that one core takes, and so that share a write.
  /// Whether a round takes only half of each, so that the next moves while it computes.
  bool halves_local = true, halves_sums = true;

  int64_t channels = 1;                      // Of each slice.
  int64_t kernel_rows = 1, kernel_cols = 1;  // How much of a pool's window one instruction reduces.

  /// The most that one block takes.
  int64_t input_bytes = 0, operand_bytes = 0, sums = 0;
  /// The piece's scratch is a ring of slots for partial sums, and one for direct transfers.
  struct Slots {
    int64_t count = 0, bytes = 0;
  } partials, staging;

  PieceCost cost;

  /// For each slice.
  int64_t teams() const { return ceil_div(grid.ways(), depth); }
  int64_t cores() const { return slices * teams(); }
};

/// In direct work, the slices of a round share the fetches of up to this many blocks.
inline constexpr int64_t kSharedFetches = 64;

/// What one block may take.
struct BlockLimits {
  int64_t local = 0, sums = 0;
};

BlockLimits block_limits(const Blocking& blocking, const Work& work, const Target& target);

/// Gives direct work its staging slots, and counts the scratch.
void add_scratch(Blocking& blocking, const Work& work, const Target& target);

/// Roughly the image bytes of a piece in which each core's round has `instructions` of its own.
int64_t code_bytes(const Blocking& blocking, const Planes& planes, int64_t slice_rounds,
                   int64_t instructions);

/// Calls `visit(grid)` for the ways worth trying to make rounds of up to `ways` blocks.
/// `most_rows(cols)` says how high a block of that width can be.
void for_each_grid(const Planes& all, int64_t row_grain, int64_t col_grain, int64_t ways,
                   auto most_rows, auto visit) {
  const int64_t row_tiles = ceil_div(all.rows, row_grain),
                col_tiles = ceil_div(all.cols, col_grain);
  int64_t most_planes = std::min(ways, all.counts[all.shared]);
  while (ways % most_planes != 0) --most_planes;
  for (int64_t planes = most_planes;; planes = 1) {
    const int64_t rest = ways / planes;
    for (int64_t across = 1; across <= rest; ++across) {
      // One more across would be as many down, or most of those down would have no rows.
      const int64_t down = rest / across;
      if (across < std::min(rest, col_tiles) &&
          (rest / (across + 1) == down || down >= 2 * row_tiles))
        continue;
      Grid grid{planes,
                {1, row_grain, std::min(down, row_tiles)},
                {0, col_grain, std::min(across, col_tiles)}};
      // Narrower blocks can be taller, which saves halos until they are about square.
      for (int64_t rounds = 1; grid.cols.tiles != 1; rounds = next_count(rounds)) {
        const int64_t tiles = ceil_div(col_tiles, rounds * grid.cols.ways);
        if (tiles == std::exchange(grid.cols.tiles, tiles)) continue;
        const int64_t cols = grid.cols.largest(all.cols), rows = most_rows(cols);
        grid.rows.tiles = rows >= all.rows ? row_tiles : rows / row_grain;
        if (grid.rows.tiles <= 0) continue;
        grid.rows.tiles = grid.rows.span(all.rows) / (grid.rows.ways * row_grain);
        visit(grid);
        if (rows >= cols || grid.rows.rounds(all.rows) == 1) break;
      }
      if (across >= col_tiles) break;
    }
    if (planes == 1) return;
  }
}

}  // namespace cimc::inline backend
