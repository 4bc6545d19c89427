#include "backend/emit/vector_nest.h"

#include <algorithm>
#include <ranges>

#include "support/error.h"
#include "support/overloaded.h"

namespace cimc::inline backend {
namespace {

/// The taps `first` to `first + count` of a window, as a window of their own.
Window part_of(Window window, int64_t first, int64_t count) {
  return {std::min(count, window.kernel - first), window.stride, window.dilation,
          window.pad_before - first * window.dilation};
}

/// The inputs that the taps of `outputs` name.
Range inputs_of(const Taps& taps, Range outputs) {
  const auto [first, last] = std::ranges::minmax(
      std::span(taps.index).subspan(outputs.begin * taps.taps, outputs.size() * taps.taps));
  return {first, last + 1};
}

void add_resample(const PieceContext& piece, int64_t core, const Block& block,
                  const Resample& resample) {
  const Range rows = inputs_of(resample.y, block.rows.span()),
              cols = inputs_of(resample.x, block.cols.span());
  const int64_t channels = block.channels.size(), pixel_bytes = resample.phases * channels;
  const Slot local = piece.memories.vector_input(core, piece.blocking);

  // With all channels, the phases lie side by side in the input too, and one feed takes them.
  const int64_t all_channels = piece.layer.input.channels() / resample.phases;
  const int64_t together = channels == all_channels ? resample.phases : 1;
  piece.nest.repeat(resample.phases / together, [&](int64_t phase) {
    const Range part =
        Range{0, together * channels}.shifted(phase * all_channels + block.channels.begin);
    piece.features.feed(core, false, {block.image, Strided::of(rows), Strided::of(cols), part},
                        {local.buffer, local.offset + phase * channels}, pixel_bytes);
  });
  piece.finish(core, block, {}, [&](const Finish& part, int64_t) {
    return std::pair(Sample{part, local.offset, rows.size(), cols.size(), rows.begin, cols.begin},
                     local.data(Role::kSource, rows.size() * cols.size() * pixel_bytes));
  });
}

/// Feeds the window's inputs, and gives the instruction for them, less its results' fields.
std::pair<Reduce, DataNode> feed_window(const PieceContext& piece, int64_t core, const Block& block,
                                        Window y, Window x) {
  const Operand& input = piece.layer.input;
  const Range all_rows = footprint(block.rows.span(), y),
              rows = intersect(all_rows, {0, input.rows});
  const Range all_cols = footprint(block.cols.span(), x),
              cols = intersect(all_cols, {0, input.cols});
  const Block inputs{block.image, Strided::of(rows), Strided::of(cols), block.channels};
  const Slot local = piece.memories.vector_input(core, piece.blocking);
  piece.features.feed(core, false, inputs, local, block.channels.size());
  return {{{},
           local.offset,
           rows.size(),
           cols.size(),
           rows.begin - all_rows.begin,
           cols.begin - all_cols.begin,
           y.kernel,
           x.kernel},
          local.data(Role::kSource, inputs.size())};
}

void add_window(const PieceContext& piece, int64_t core, const Block& block, Window y, Window x,
                const Partials& partials = {}) {
  const auto [whole, source] = feed_window(piece, core, block, y, x);
  piece.finish(core, block, partials, [&](const Finish& part, int64_t skipped) {
    Reduce reduce = whole;
    static_cast<Finish&>(reduce) = part;
    reduce.pad_top -= skipped * y.stride;
    return std::pair(reduce, source);
  });
}

/// Each part of the window adds to the sums that the one before left in the SRAM.
void add_window_in_parts(const PieceContext& piece, int64_t core, const Block& block,
                         const Pool& pool, Slot sums) {
  const Blocking& blocking = piece.blocking;
  const int64_t rows = ceil_div(pool.y.kernel, blocking.kernel_rows),
                cols = ceil_div(pool.x.kernel, blocking.kernel_cols);
  const int64_t bytes = kSumBytes * block.size();
  piece.nest.repeat(rows, [&](int64_t row) {
    piece.nest.repeat(cols, [&](int64_t col) {
      const Window y = part_of(pool.y, row * blocking.kernel_rows, blocking.kernel_rows);
      const Window x = part_of(pool.x, col * blocking.kernel_cols, blocking.kernel_cols);
      const Partials earlier = row + col > 0 ? Partials{sums, 1} : Partials{};
      if (row + 1 == rows && col + 1 == cols) return add_window(piece, core, block, y, x, earlier);
      auto [reduce, source] = feed_window(piece, core, block, y, x);
      static_cast<Finish&>(reduce) = piece.spill(block, sums);
      reduce.partials = earlier.count;
      reduce.partial = earlier.slot.offset;
      piece.nest.add(core, reduce,
                     {source, earlier.slot.data(Role::kPartials, bytes),
                      sums.data(Role::kDestination, bytes)});
    });
  });
}

void add_block(const PieceContext& piece, int64_t place, const Block& block) {
  const int64_t core = piece.cores[place];
  const SlotRing& sums = piece.partial_sums;
  std::visit(
      Overloaded{[&](const Map&) { add_window(piece, core, block, {}, {}); },
                 [&](const Pool& pool) {
                   if (sums.buffer == kNoBuffer)
                     return add_window(piece, core, block, pool.y, pool.x);
                   add_window_in_parts(piece, core, block, pool, {sums.buffer, place * sums.bytes});
                 },
                 [&](const Resample& resample) { add_resample(piece, core, block, resample); },
                 [](const Conv&) { internal_error("a Conv runs on the arrays"); }},
      piece.layer.op);
}

}  // namespace

void add_vector_piece(const PieceContext& piece) {
  const Blocking& blocking = piece.blocking;
  const Range channels = piece.box.channels;
  Rounds rounds(piece);
  rounds.for_each([&](std::span<const Block> blocks) {
    piece.nest.repeat(
        ceil_div(channels.size(), blocking.slices * blocking.channels), [&](int64_t set) {
          for (int64_t slice = 0; slice < blocking.slices; ++slice) {
            const Range part =
                nth_part(channels.size(), blocking.channels, set * blocking.slices + slice);
            for (const auto& [way, pixels] : blocks | std::views::enumerate) {
              const Block block{pixels.image, pixels.rows, pixels.cols,
                                part.shifted(channels.begin)};
              if (block.size() > 0) add_block(piece, slice * std::ssize(blocks) + way, block);
            }
          }
        });
  });
  rounds.store();
}

}  // namespace cimc::inline backend
