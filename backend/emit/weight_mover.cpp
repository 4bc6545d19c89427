#include "backend/emit/weight_mover.h"

#include <algorithm>

#include "midend/counts.h"

namespace cimc::inline backend {

WeightMover::WeightMover(const Target& target, LoopProgram& loops, NestWriter& nest)
    : target_(target),
      loops_(loops),
      nest_(nest),
      whole_(loops.add({"weights", Memory::kWeightBuffer, target.weight_buffer.bytes(), true})),
      arrays_(loops.add({"arrays", Memory::kArrays, target.cores.arrays, true})),
      layout_{whole_, whole_},
      next_array_(target.cores.count) {}

WeightMover::Layout WeightMover::add_layout(int64_t held_bytes, bool others_pass) {
  if (held_bytes == 0 || !others_pass) return {whole_, whole_};
  return {loops_.add({"held weights", Memory::kWeightBuffer, held_bytes}),
          loops_.add({.name = "weights",
                      .memory = Memory::kWeightBuffer,
                      .size = target_.weight_buffer.bytes() - held_bytes,
                      .wraps = true,
                      .address = held_bytes})};
}

void WeightMover::use(const Layout& layout) {
  layout_ = layout;
  if (layout.held != layout.ring) cursor(layout.held) = 0;
}

int64_t& WeightMover::cursor(BufferId buffer) {
  cursors_.resize(loops_.buffers.size());
  return cursors_[buffer];
}

WeightCopy WeightMover::hold(Range source) { return load_into(layout_.held, source); }
WeightCopy WeightMover::load(Range source) { return load_into(layout_.ring, source); }

WeightCopy WeightMover::load_into(BufferId buffer, Range source) {
  const WeightCopy copy{source, buffer, cursor(buffer)};
  cursor(buffer) += source.size();
  loaded_bytes_ += source.size();
  // A load waits for all its room and is waited for whole, so none is larger than one write takes.
  const int64_t each =
      round_up(target_.array.block_rows * target_.array.block_cols, target_.dram.burst_bytes);
  nest_.repeat(ceil_div(source.size(), each), [&](int64_t index) {
    const Range part = nth_part(source.size(), each, index);
    nest_.add(0, Load{source.begin + part.begin, copy.offset + part.begin, part.size()},
              {{Role::kDestination, buffer, part.shifted(copy.offset)}});
  });
  return copy;
}

void WeightMover::write(const SubWeights& sub, std::span<const Destination> seats, BufferId arrays,
                        WeightCopy& copy) {
  nest_.repeat(std::ssize(sub.writes), [&](int64_t index) {
    const auto& [rows, loaded, needed] = sub.writes[index];
    const Range source = needed.shifted(sub.compact);
    const bool is_intact =
        copy.buffer != layout_.ring || cursor(copy.buffer) - copy.offset <= ring_bytes();
    if (!source.empty() && (!is_intact || !copy.source.contains(source)))
      copy = load(loaded.shifted(sub.compact));
    const Range offsets =
        source.empty() ? Range{} : source.shifted(copy.offset - copy.source.begin);
    for (const auto& [core, seat] : seats) {
      nest_.add(core,
                Write{seat, offsets.begin, rows.begin - sub.rectangle.rows.begin, rows.size()},
                {{Role::kSource, source.empty() ? kNoBuffer : copy.buffer, offsets},
                 {Role::kArray, arrays, {seat.array, seat.array + 1}}});
    }
  });
}

}  // namespace cimc::inline backend
