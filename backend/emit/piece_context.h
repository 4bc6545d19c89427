#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/emit/feature_mover.h"
#include "backend/emit/weight_mover.h"
#include "backend/place/placement.h"

namespace cimc::inline backend {

/// Hands out the halves of each core's local buffer and accumulators in turn. Inputs lie at the
/// bottom of a half, and second operands at its top.
class CoreMemories {
 public:
  CoreMemories(const Target& target, LoopProgram& loops);

  Slot input(int64_t core, const Blocking& blocking) {
    return local_.take(turns_[core].inputs, blocking.halves_local);
  }
  Slot operand(int64_t core, const Blocking& blocking) {
    return top(core, blocking, blocking.operand_bytes);
  }
  /// At the top if that is free, where it leaves a convolution's inputs alone.
  Slot vector_input(int64_t core, const Blocking& blocking) {
    return blocking.operand_bytes > 0 ? input(core, blocking)
                                      : top(core, blocking, blocking.input_bytes);
  }
  Slot sums(int64_t core, const Blocking& blocking) {
    return sums_.take(turns_[core].sums, blocking.halves_sums);
  }

 private:
  struct Halves {
    Halves(LoopProgram& loops, const std::string& name, Memory memory, int64_t size);
    Slot take(int64_t& turn, bool halves) const {
      return halves ? Slot{ring, size / 2 * turn++} : Slot{whole};
    }

    int64_t size;
    BufferId ring, whole;
  };
  struct Turns {
    int64_t inputs = 0, operands = 0, sums = 0;
  };

  Slot top(int64_t core, const Blocking& blocking, int64_t bytes);

  Halves local_, sums_;
  std::vector<Turns> turns_;  // By core.
};

/// Partial sums in the SRAM: `count` blocks, one after another.
struct Partials {
  Slot slot;
  int64_t count = 0;
};

/// A layer's work on one split range of its output, and what its instructions are added with.
struct PieceContext {
  const Layer& layer;
  int64_t index = 0;  // Of the layer, in the program's table.
  Extent operand;     // As operand_extent has it.
  Range images;
  Box box;
  const Blocking& blocking;
  std::span<const int64_t> cores;

  NestWriter& nest;
  FeatureMover& features;
  CoreMemories& memories;
  SlotRing& partial_sums;

  Work work() const {
    return {images.size(), box.rows.size(), box.cols.size(), box.channels.size()};
  }

  /// The fields that say which results a vector instruction makes.
  Finish describe(const Block& block) const;

  /// The same for one that leaves its sums in the SRAM.
  Finish spill(const Block& block, Slot to) const;

  /// Feeds the block's second operand, and finishes the block. `make(finish, skipped)` gives the
  /// instruction for the rows from `skipped` on, with its source.
  void finish(int64_t core, const Block& block, const Partials& partials, auto make) const {
    Finish whole = describe(block);
    const DataNode second = feed_operand(core, block, whole);
    const int64_t sum_bytes = kSumBytes * block.size();
    features.write(block, [&](const OutputRun& run) {
      Finish part = whole;
      part.rows = run.rows.size();
      part.top += run.rows.begin * part.row_step;
      part.operand += run.rows.begin * part.operand_row;
      if (partials.count > 0) {
        part.partials = partials.count;
        part.partial = partials.slot.offset + run.rows.begin * (sum_bytes / whole.rows);
        part.partial_stride = sum_bytes;
      }
      part.dst = run.offset;
      part.dst_row = run.row_stride;
      part.dst_col = run.col_stride;
      const auto [operation, source] = make(part, run.rows.begin);
      nest.add(core, operation,
               {source, second, run.data,
                partials.slot.data(Role::kPartials, partials.count * sum_bytes)});
    });
  }

  /// Also sets the operand's fields of `finish`.
  DataNode feed_operand(int64_t core, const Block& block, Finish& finish) const;
};

/// The loops over the rounds of a piece.
class Rounds {
 public:
  Rounds(const PieceContext& piece, int64_t row_phases = 1, int64_t col_phases = 1);

  int64_t count() const { return grid_.rounds(planes_); }

  /// The blocks of the first round, by way. Every way that ever has a block has one here.
  std::span<const Block> first();

  /// Calls `body(blocks)` for each round, once its inputs have been fetched. Blocks have no
  /// channels yet, and some may have no pixels.
  void for_each(auto body) {
    NestWriter& nest = piece_.nest;
    const auto along = [&](size_t axis) { return ceil_div(planes_.counts[axis], ways(axis)); };
    nest.repeat(along(0), [&](int64_t image) {
      nest.repeat(along(1), [&](int64_t row_phase) {
        nest.repeat(along(2), [&](int64_t col_phase) {
          nest.repeat(grid_.rows.rounds(planes_.rows), [&](int64_t row) {
            fetch(image, row);
            nest.repeat(grid_.cols.rounds(planes_.cols), [&](int64_t col) {
              body(blocks({image, row_phase, col_phase}, row, col));
            });
          });
        });
      });
    });
  }

  /// Stores the piece's output, in the order in which the rounds complete it.
  void store() const;

 private:
  int64_t ways(size_t axis) const { return axis == planes_.shared ? grid_.planes : 1; }
  Range rows_of(int64_t round) const;
  void fetch(int64_t image_round, int64_t row_round) const;
  std::span<const Block> blocks(std::array<int64_t, 3> plane_rounds, int64_t row, int64_t col);

  const PieceContext& piece_;
  const Grid& grid_;
  int64_t row_phases_, col_phases_;
  Planes planes_;
  std::vector<Block> blocks_;
};

}  // namespace cimc::inline backend
