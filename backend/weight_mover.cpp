#include "backend/weight_mover.h"

#include <algorithm>

namespace cimc {

WeightMover::WeightMover(const Target& target, TopGraph& graph)
    : target_(target),
      graph_(graph),
      arrays_(target.cores.count, std::vector<Array>(target.cores.arrays)) {}

void WeightMover::begin_piece(int64_t layer, bool pin) {
  layer_ = layer;
  pin_ = pin;
}

void WeightMover::end_piece() {
  if (pin_) return;
  for (auto& [address, chunk] : chunks_) chunk.pinned = chunk.pinned && chunk.layer != layer_;
}

WeightMover::Chunks::iterator WeightMover::first_overlap(int64_t address) {
  const auto it = chunks_.upper_bound(address);
  return it != chunks_.begin() && std::prev(it)->second.end > address ? std::prev(it) : it;
}

Range WeightMover::make_room(int64_t bytes) {
  const int64_t capacity = target_.weight_buffer.bytes();
  Range room{cursor_, cursor_ + bytes}, cleared;
  for (int64_t wraps = 0; cleared.empty();) {
    if (room.end > capacity) room = {0, bytes}, ++wraps;
    // If the pins leave no gap, all starts over, and they come back side by side.
    cleared = wraps > 1 ? Range{0, capacity} : room;
    for (auto it = first_overlap(room.begin);
         wraps <= 1 && it != chunks_.end() && it->first < room.end; ++it) {
      if (!it->second.pinned) continue;
      room = {it->second.end, it->second.end + bytes};
      cleared = {};
      break;
    }
  }
  for (auto it = first_overlap(cleared.begin); it != chunks_.end() && it->first < cleared.end;
       it = chunks_.erase(it)) {
    addresses_.erase(it->second.source);
    used_bytes_ -= it->second.end - it->first;
  }
  cursor_ = room.end;
  return room;
}

WeightMover::Chunks::iterator WeightMover::load(Range source) {
  if (const auto known = addresses_.find(source.begin); known != addresses_.end())
    return chunks_.find(known->second);
  const Range room = make_room(source.size());
  const DataId data = graph_.claim(Memory::kWeightBuffer, 0, room);
  graph_.add(engine_id(Unit::kLoad), Load{source.begin, room.begin, source.size()}, {}, {{{data}}});
  addresses_[source.begin] = room.begin;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_ += source.size());
  return chunks_.emplace(room.begin, Chunk{source.begin, room.end, layer_, data, pin_}).first;
}

std::vector<WeightMover::Seated> WeightMover::seat(const SubWeights& sub,
                                                   std::span<const int64_t> cores) {
  std::vector<Seated> seats;
  std::vector<size_t> unwritten;
  for (const int64_t core : cores) {
    std::vector<Array>& arrays = arrays_[core];
    auto array = std::ranges::find(arrays, sub.id, &Array::sub);
    if (array == arrays.end()) {
      array = std::ranges::min_element(arrays, {}, &Array::last_use);
      const int64_t index = array - arrays.begin();
      *array = {.sub = sub.id, .data = graph_.claim(Memory::kArrays, core, {index, index + 1})};
      unwritten.push_back(seats.size());
    }
    array->last_use = ++clock_;
    seats.push_back({{.sub = sub.id, .array = array - arrays.begin()}, array->data});
  }

  // A tile with shifted copies needs its whole kernel at once. Others can pass through in parts.
  const Tile& tile = sub.slice.tile;
  const Range rows = sub.rectangle.rows;
  const int64_t width = tile.pixel_outputs();
  const int64_t most = is_compact(tile) ? rows_per_load(tile, target_) : rows.size();
  for (int64_t first = 0; first < rows.size() && !unwritten.empty(); first += most) {
    const int64_t count = std::min(most, rows.size() - first);
    const Range bytes = is_compact(tile)
                            ? Range{0, count * width}.shifted((rows.begin + first) * width)
                            : Range{0, tile.compact_bytes()};
    const auto& [address, chunk] = *load(bytes.shifted(sub.compact));
    const int64_t src = address + sub.first_byte + first * width - bytes.begin;
    for (const size_t i : unwritten) {
      graph_.add(engine_id(Unit::kWrite, cores[i]), Write{seats[i].seat, src, first, count},
                 {{{chunk.data}}}, {{{seats[i].data}}});
    }
  }
  return seats;
}

}  // namespace cimc
