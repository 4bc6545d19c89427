// The part of the Emitter for layers that need only the vector unit.

#include <algorithm>

#include "backend/emit/emitter.h"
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

}  // namespace

void Emitter::emit_vector() {
  const Range channels = piece_->box.channels;
  for (Block block : blocks()) {
    for (int64_t first = channels.begin; first < channels.end; first += blocking_->channels) {
      block.box.channels = {first, std::min(first + blocking_->channels, channels.end)};
      std::visit(Overloaded{[&](const Map&) { emit_window(block, {}, {}); },
                            [&](const Pool& pool) {
                              if (blocking_->partial_bytes > 0) {
                                emit_window_in_parts(block, pool);
                              } else {
                                emit_window(block, pool.y, pool.x);
                              }
                            },
                            [&](const Resample& resample) { emit_resample(block, resample); },
                            [](const Conv&) { internal_error("a Conv runs on the arrays"); }},
                 layer().op);
    }
  }
}

void Emitter::emit_resample(const Block& block, const Resample& resample) {
  const int64_t core = next_core(), channels = block.box.channels.size();
  const Range rows = inputs_of(resample.y, block.box.rows),
              cols = inputs_of(resample.x, block.box.cols);
  const int64_t pixel_bytes = resample.phases * channels,
                bytes = rows.size() * cols.size() * pixel_bytes;
  const Slot local = take(Memory::kLocal, core, bytes + operand_bytes(block));

  // With all channels, the phases lie side by side in the input too, and one feed takes them.
  const int64_t all_channels = plan_.flow->output_extent(piece_->layer).channels;
  const int64_t together = channels == all_channels ? resample.phases : 1;
  for (int64_t phase = 0; phase < resample.phases; phase += together) {
    features_.feed({.image = block.image,
                    .rows = Strided::of(rows),
                    .cols = Strided::of(cols),
                    .channels = Range{0, together * channels}.shifted(phase * all_channels +
                                                                      block.box.channels.begin),
                    .core = core,
                    .block = local.data,
                    .address = local.address + phase * channels,
                    .pixel_bytes = pixel_bytes});
  }
  const Finish common = feed_operand(core, block, {local.data, local.address + bytes});
  finish(core, block, common, {}, {{local.data}}, [&](const Finish& part) {
    return Sample{part, local.address, rows.size(), cols.size(), rows.begin, cols.begin};
  });
}

Reduce Emitter::feed_window(int64_t core, const Block& block, Window y, Window x, Slot& local,
                            int64_t extra_bytes) {
  const Operand& input = layer().input;
  const Range all_rows = footprint(block.box.rows, y), rows = intersect(all_rows, {0, input.rows});
  const Range all_cols = footprint(block.box.cols, x), cols = intersect(all_cols, {0, input.cols});
  const int64_t channels = block.box.channels.size();
  local = take(Memory::kLocal, core, rows.size() * cols.size() * channels + extra_bytes);
  features_.feed({.image = block.image,
                  .rows = Strided::of(rows),
                  .cols = Strided::of(cols),
                  .channels = block.box.channels,
                  .core = core,
                  .block = local.data,
                  .address = local.address + extra_bytes,
                  .pixel_bytes = channels});
  return {describe(block),
          local.address + extra_bytes,
          rows.size(),
          cols.size(),
          rows.begin - all_rows.begin,
          cols.begin - all_cols.begin,
          y.kernel,
          x.kernel};
}

void Emitter::emit_window(const Block& block, Window y, Window x, const Partials& partials) {
  const int64_t core = next_core();
  Slot local;
  const Reduce whole = feed_window(core, block, y, x, local, operand_bytes(block));
  finish(core, block, feed_operand(core, block, local), partials, {{local.data}},
         [&](const Finish& part) {
           Reduce reduce = whole;
           static_cast<Finish&>(reduce) = part;
           reduce.pad_top -= (part.top - whole.top) * y.stride;
           return reduce;
         });
}

/// The cores take turns at the parts of the window, each adding to partial sums of its own. The
/// last part adds them all.
void Emitter::emit_window_in_parts(const Block& block, const Pool& pool) {
  std::vector<std::pair<Window, Window>> parts;
  for (int64_t row = 0; row < pool.y.kernel; row += blocking_->kernel_rows) {
    for (int64_t col = 0; col < pool.x.kernel; col += blocking_->kernel_cols) {
      parts.emplace_back(part_of(pool.y, row, blocking_->kernel_rows),
                         part_of(pool.x, col, blocking_->kernel_cols));
    }
  }
  Partials partials{.count = blocking_->partial_bytes / (4 * blocking_->channels),
                    .stride = 4 * block.box.size()};
  partials.address = partial_sums_.take(partials.count * partials.stride).begin;
  for (int64_t i = 0; i + 1 < std::ssize(parts); ++i) {
    const int64_t core = next_core(), slot = i % partials.count;
    Slot local;
    Reduce reduce = feed_window(core, block, parts[i].first, parts[i].second, local, 0);
    static_cast<Finish&>(reduce) = spill_to(block, partials.address + slot * partials.stride);
    if (i == slot) {
      partials.reads.push_back(
          {graph_.claim(Memory::kSram, 0, {reduce.dst, reduce.dst + partials.stride})});
    } else {
      reduce.partials = 1;
      reduce.partial = reduce.dst;
    }
    graph_.add(engine_id(Unit::kVector, core), reduce, {{{local.data}}},
               {&partials.reads[slot], 1});
  }
  emit_window(block, parts.back().first, parts.back().second, partials);
}

}  // namespace cimc::inline backend
