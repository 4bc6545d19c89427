#include "backend/emit/weight_mover.h"

#include <algorithm>

namespace cimc::inline backend {

WeightMover::WeightMover(const Target& target, TopGraph& graph)
    : target_(target),
      graph_(graph),
      arrays_(target.cores.count, std::vector<Array>(target.cores.arrays)) {}

void WeightMover::begin_piece(int64_t layer, bool pin) {
  layer_ = layer;
  pin_ = pin;
}

void WeightMover::end_piece() {
  if (!pin_ && pinning_layers_.erase(layer_) > 0 && pinning_layers_.empty()) pinned_end_ = 0;
  pin_ = false;
}

Range WeightMover::make_room(int64_t bytes) {
  const int64_t capacity = target_.weight_buffer.bytes();
  if (pinned_end_ + bytes > capacity) pinned_end_ = 0;  // The pins give way rather than block.
  if (pin_ || cursor_ < pinned_end_ || cursor_ + bytes > capacity) cursor_ = pinned_end_;
  const Range room{cursor_, cursor_ + bytes};
  cursor_ = room.end;
  if (pin_) {
    pinned_end_ = room.end;
    pinning_layers_.insert(layer_);
  }
  auto it = chunks_.upper_bound(room.begin);
  if (it != chunks_.begin() && std::prev(it)->second.end > room.begin) --it;
  for (; it != chunks_.end() && it->first < room.end; it = chunks_.erase(it)) {
    addresses_.erase(it->second.source);
    used_bytes_ -= it->second.source.size();
  }
  return room;
}

WeightMover::Chunks::iterator WeightMover::load(Range source) {
  if (const auto known = addresses_.find(source); known != addresses_.end())
    return chunks_.find(known->second);
  const Range room = make_room(source.size());
  const DataId data = graph_.claim(Memory::kWeightBuffer, 0, room);
  graph_.add(engine_id(Unit::kLoad), Load{source.begin, room.begin, source.size()}, {}, {{{data}}});
  addresses_[source] = room.begin;
  loaded_bytes_ += source.size();
  peak_bytes_ = std::max(peak_bytes_, used_bytes_ += source.size());
  return chunks_.emplace(room.begin, Chunk{source, room.end, data}).first;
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

  if (unwritten.empty()) return seats;
  for (const auto& [rows, loaded, first_byte] : sub.writes) {
    Write write{.first = rows.begin - sub.rectangle.rows.begin, .rows = rows.size()};
    std::vector<DataAccess> reads;
    if (!loaded.empty()) {
      const auto& [address, chunk] = *load(loaded.shifted(sub.compact));
      write.src = address + first_byte - loaded.begin;
      reads.push_back({chunk.data});
    }
    for (const size_t i : unwritten) {
      static_cast<Seat&>(write) = seats[i].seat;
      graph_.add(engine_id(Unit::kWrite, cores[i]), write, reads, {{{seats[i].data}}});
    }
  }
  return seats;
}

void WeightMover::park(const SubWeights& sub, int64_t core) {
  arrays_[core][seat(sub, {&core, 1})[0].seat.array].last_use = std::numeric_limits<int64_t>::max();
}

}  // namespace cimc::inline backend
