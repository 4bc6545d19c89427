#include "backend/memory/memory_plan.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "support/error.h"

namespace cimc::inline backend {
namespace {

/// The free parts of the SRAM.
class FreeList {
 public:
  /// A roving list goes on from where it left off. It so takes the bytes that were freed the
  /// longest ago, whose readers are done, but it leaves more holes.
  FreeList(int64_t capacity, bool roving) : roving_(roving), holes_{{0, capacity}} {}

  /// Room for up to `count` adjacent things of `size`, and for one at the least.
  std::optional<Range> take(int64_t size, int64_t count) {
    // Short runs cost instructions, so small holes come last.
    for (const int64_t least : {ceil_div(count, roving_ ? 2 : 8), int64_t{1}}) {
      for (const int64_t from : {cursor_, int64_t{0}}) {
        auto hole = holes_.upper_bound(from);
        if (hole != holes_.begin()) --hole;
        for (; hole != holes_.end(); ++hole) {
          const Range room{std::max(hole->first, from), hole->second};
          if (room.size() < least * size) continue;
          return carve(hole, {room.begin, room.begin + std::min(count, room.size() / size) * size});
        }
      }
    }
    return std::nullopt;
  }

  void give(Range range) {
    auto next = holes_.lower_bound(range.begin);
    if (next != holes_.end() && next->first == range.end)
      range.end = next->second, next = holes_.erase(next);
    if (next != holes_.begin() && std::prev(next)->second == range.begin) {
      std::prev(next)->second = range.end;
    } else {
      holes_.emplace_hint(next, range.begin, range.end);
    }
  }

 private:
  Range carve(std::map<int64_t, int64_t>::iterator hole, Range taken) {
    const int64_t end = std::exchange(hole->second, taken.begin);
    if (hole->first == taken.begin) holes_.erase(hole);
    if (taken.end < end) holes_.emplace(taken.end, end);
    if (roving_) cursor_ = taken.end;
    return taken;
  }

  bool roving_;
  int64_t cursor_ = 0;
  std::map<int64_t, int64_t> holes_;
};

struct Touch {
  int64_t buffer = 0;
  Range rows;
};

/// Finds the buffers, and which rows of them each piece touches.
class BufferFinder {
 public:
  BufferFinder(const Dataflow& flow, const Schedule& schedule, MemoryPlan& plan)
      : flow_(flow), schedule_(schedule), plan_(plan), kept_(flow.value_count(), kNoBuffer) {}

  std::vector<std::vector<Touch>> run() && {
    for (const Piece& piece : schedule_.pieces) {
      if (piece.pass != std::exchange(pass_, piece.pass)) windows_.clear();
      touches_.emplace_back();
      MemoryPlan::PieceMemory memory;
      for (const Read& read : flow_.reads(piece.layer)) {
        const Box box{read.rows.inputs(piece.box.rows), read.cols.inputs(piece.box.cols),
                      flow_.channels_read(piece.layer, read, piece.box.channels)};
        const Range images = flow_.images_read(piece.layer, read.value, piece.images);
        memory.reads.push_back(box.size() > 0 ? touch(piece, read.value, images, box) : kNoBuffer);
      }
      memory.output = touch(piece, flow_.output(piece.layer), piece.images, piece.box);
      plan_.pieces.push_back(std::move(memory));
    }
    return std::move(touches_);
  }

 private:
  int64_t touch(const Piece& piece, ValueId value, Range images, const Box& box) {
    const bool is_kept = schedule_.homes[value] == Home::kSram;
    if (piece.direct && !is_kept) return kNoBuffer;
    // Pieces that are split by channel have windows of their own.
    const bool is_split = piece.box.channels.size() < flow_.output_extent(piece.layer).channels;
    int64_t& index =
        is_kept
            ? kept_[value]
            : windows_.try_emplace({value, images, is_split ? box.channels : Range{}}, kNoBuffer)
                  .first->second;
    if (index == kNoBuffer) {
      index = std::ssize(plan_.buffers);
      plan_.buffers.push_back({.value = value,
                               .element_bytes = flow_.graph().values[value].bytes,
                               .fetched = value != flow_.output(piece.layer),
                               .rows = std::vector<Buffer::Row>(flow_.extent(value).rows)});
    }
    Buffer& buffer = plan_.buffers[index];
    buffer.images = hull(buffer.images, images);
    buffer.cols = hull(buffer.cols, box.cols);
    buffer.channels = hull(buffer.channels, box.channels);
    const int64_t now = std::ssize(plan_.pieces);
    for (int64_t row = box.rows.begin; row < box.rows.end; ++row) {
      buffer.rows[row].pieces = hull(buffer.rows[row].pieces, {now, now + 1});
    }
    touches_.back().push_back({index, box.rows});
    return index;
  }

  const Dataflow& flow_;
  const Schedule& schedule_;
  MemoryPlan& plan_;
  std::vector<int64_t> kept_;  // By value.
  int64_t pass_ = -1;
  std::map<std::tuple<ValueId, Range, Range>, int64_t> windows_;  // Of this pass.
  std::vector<std::vector<Touch>> touches_;
};

/// Walks the pieces, and gives out and takes back addresses.
class Allocator {
 public:
  Allocator(MemoryPlan& plan, int64_t capacity, bool roving)
      : plan_(plan), free_(capacity, roving), live_rows_(plan.buffers.size()) {
    plan.allocations.clear();
    for (Buffer& buffer : plan.buffers) {
      for (Buffer::Row& row : buffer.rows) row.address = kAbsent;
      is_live_.emplace_back(buffer.rows.size());
    }
  }

  bool run_piece(int64_t piece, std::span<const Touch> touches, int64_t scratch_bytes) {
    Range& scratch = plan_.pieces[piece].scratch;
    if (scratch_bytes > 0) {
      const auto room = free_.take(scratch_bytes, 1);
      if (!room) return false;
      scratch = *room;
      plan_.allocations.push_back({.addresses = scratch, .pieces = {piece, piece + 1}});
    }
    for (const Touch& touch : touches) {
      if (!allocate(touch)) return false;
    }
    plan_.peak_bytes = std::max(plan_.peak_bytes, used_ + scratch_bytes);
    for (const Touch& touch : touches) release(touch, piece);
    if (scratch_bytes > 0) free_.give(scratch);
    return true;
  }

 private:
  static constexpr int64_t kAbsent = -1;

  bool allocate(const Touch& touch) {
    Buffer& buffer = plan_.buffers[touch.buffer];
    for (int64_t row = touch.rows.begin; row < touch.rows.end; ++row) {
      int64_t wanted = 0;
      while (row + wanted < touch.rows.end && buffer.rows[row + wanted].address == kAbsent)
        ++wanted;
      if (wanted == 0) continue;
      const auto room = free_.take(buffer.row_bytes(), wanted);
      if (!room) return false;
      MemoryPlan::Allocation run{
          touch.buffer, {row, row + room->size() / buffer.row_bytes()}, *room};
      for (int64_t i = run.rows.begin; i < run.rows.end; ++i) {
        buffer.rows[i].address = room->begin + (i - row) * buffer.row_bytes();
        is_live_[touch.buffer][i] = true;
        run.pieces = hull(run.pieces, buffer.rows[i].pieces);
      }
      plan_.allocations.push_back(run);
      used_ += room->size();
      buffer.most_rows_live =
          std::max(buffer.most_rows_live, live_rows_[touch.buffer] += run.rows.size());
      row = run.rows.end - 1;
    }
    return true;
  }

  void release(const Touch& touch, int64_t piece) {
    const Buffer& buffer = plan_.buffers[touch.buffer];
    for (int64_t i = touch.rows.begin; i < touch.rows.end; ++i) {
      const Buffer::Row& row = buffer.rows[i];
      if (row.pieces.end != piece + 1 || !is_live_[touch.buffer][i]) continue;
      is_live_[touch.buffer][i] = false;
      free_.give({row.address, row.address + buffer.row_bytes()});
      used_ -= buffer.row_bytes();
      --live_rows_[touch.buffer];
    }
  }

  MemoryPlan& plan_;
  FreeList free_;
  std::vector<std::vector<bool>> is_live_;  // By buffer and row.
  std::vector<int64_t> live_rows_;
  int64_t used_ = 0;
};

}  // namespace

std::optional<MemoryPlan> plan_memory(const Dataflow& flow, const Schedule& schedule,
                                      std::span<const Blocking> blockings, int64_t capacity) {
  MemoryPlan plan;
  const std::vector<std::vector<Touch>> touches = BufferFinder(flow, schedule, plan).run();
  for (const Buffer& buffer : plan.buffers) {
    ensure(!buffer.fetched || schedule.homes[buffer.value] == Home::kDram,
           "a value is read before it is made");
  }
  for (const bool roving : {true, false}) {
    Allocator allocator(plan, capacity, roving);
    int64_t piece = 0;
    while (piece < std::ssize(touches) &&
           allocator.run_piece(piece, touches[piece], blockings[piece].cost.scratch_bytes)) {
      ++piece;
    }
    plan.is_tight = !roving;
    if (piece == std::ssize(touches)) return plan;
  }
  return std::nullopt;
}

}  // namespace cimc::inline backend
