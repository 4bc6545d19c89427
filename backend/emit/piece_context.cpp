#include "backend/emit/piece_context.h"

namespace cimc::inline backend {

CoreMemories::Halves::Halves(LoopProgram& loops, const std::string& name, Memory memory,
                             int64_t size)
    : size(size),
      ring(loops.add({name, memory, size / 2 * 2, true})),
      whole(loops.add({name, memory, size})) {}

CoreMemories::CoreMemories(const Target& target, LoopProgram& loops)
    : local_(loops, "local", Memory::kLocal, target.local_bytes()),
      sums_(loops, "sums", Memory::kAccumulators, target.cores.accumulators),
      turns_(target.cores.count) {}

Slot CoreMemories::top(int64_t core, const Blocking& blocking, int64_t bytes) {
  Slot slot = local_.take(turns_[core].operands, blocking.halves_local);
  slot.offset += local_.size / (blocking.halves_local ? 2 : 1) - bytes;
  return slot;
}

Finish PieceContext::describe(const Block& block) const {
  return {.layer = index,
          .rows = block.rows.count,
          .cols = block.cols.count,
          .channels = block.channels.size(),
          .image = block.image,
          .top = block.rows.first,
          .left = block.cols.first,
          .channel = block.channels.begin,
          .row_step = block.rows.step,
          .col_step = block.cols.step};
}

Finish PieceContext::spill(const Block& block, Slot to) const {
  Finish finish = describe(block);
  finish.spill = 1;
  finish.dst = to.offset;
  finish.dst_col = kSumBytes * finish.channels;
  finish.dst_row = finish.cols * finish.dst_col;
  return finish;
}

DataNode PieceContext::feed_operand(int64_t core, const Block& block, Finish& finish) const {
  if (operand.channels == 0) return {};
  const Block fed{block.image, operand.rows > 1 ? block.rows : Strided{0, 1},
                  operand.cols > 1 ? block.cols : Strided{0, 1}, block.channels};
  const Slot slot = memories.operand(core, blocking);
  features.feed(core, true, fed, slot, finish.channels);
  finish.operand = slot.offset;
  finish.operand_row = operand.rows > 1 ? fed.cols.count * finish.channels : 0;
  finish.operand_col = operand.cols > 1 ? finish.channels : 0;
  return slot.data(Role::kOperand, fed.size());
}

Rounds::Rounds(const PieceContext& piece, int64_t row_phases, int64_t col_phases)
    : piece_(piece),
      grid_(piece.blocking.grid),
      row_phases_(row_phases),
      col_phases_(col_phases),
      planes_(piece.work(), row_phases, col_phases) {}

std::span<const Block> Rounds::first() { return blocks({}, 0, 0); }

Range Rounds::rows_of(int64_t round) const {
  const Range rows = piece_.box.rows;
  return nth_part(rows.size(), grid_.rows.span(planes_.rows) * row_phases_, round)
      .shifted(rows.begin);
}

void Rounds::fetch(int64_t image_round, int64_t row_round) const {
  const Range images =
      nth_part(piece_.images.size(), ways(0), image_round).shifted(piece_.images.begin);
  piece_.nest.repeat(images.size(), [&](int64_t i) {
    piece_.features.fetch(images.begin + i, rows_of(row_round).end);
  });
}

void Rounds::store() const {
  piece_.nest.repeat(piece_.images.size(), [&](int64_t image) {
    piece_.nest.repeat(grid_.rows.rounds(planes_.rows), [&](int64_t round) {
      piece_.features.store(piece_.images.begin + image, rows_of(round));
    });
  });
}

std::span<const Block> Rounds::blocks(std::array<int64_t, 3> plane_rounds, int64_t row,
                                      int64_t col) {
  // The later phases may have one output fewer.
  const auto outputs = [](Range all, int64_t phases, int64_t phase, Range part) {
    const Range kept = intersect(part, {0, ceil_div(all.size() - phase, phases)});
    return Strided{all.begin + phase + kept.begin * phases, kept.size(), phases};
  };
  blocks_.clear();
  for (int64_t x = 0; x < grid_.cols.ways; ++x) {
    const Range cols = grid_.cols.block(planes_.cols, col, x);
    for (int64_t y = 0; y < grid_.rows.ways; ++y) {
      const Range rows = grid_.rows.block(planes_.rows, row, y);
      for (int64_t way = 0; way < grid_.planes; ++way) {
        std::array<int64_t, 3> plane = plane_rounds;
        int64_t& shared = plane[planes_.shared];
        shared = shared * grid_.planes + way;
        Block& block = blocks_.emplace_back(piece_.images.begin + plane[0]);
        if (shared >= planes_.counts[planes_.shared]) continue;
        block.rows = outputs(piece_.box.rows, row_phases_, plane[1], rows);
        block.cols = outputs(piece_.box.cols, col_phases_, plane[2], cols);
      }
    }
  }
  return blocks_;
}

}  // namespace cimc::inline backend
