#include "backend/emit/feature_mover.h"

#include <algorithm>

#include "backend/tiling/blocking.h"

namespace cimc::inline backend {
namespace {

/// A value with one row or column gives it for every row or column that is asked for.
Strided repeat_if_single(Strided wanted, int64_t size) {
  return size == 1 ? Strided{0, wanted.count, 0} : wanted;
}

/// A transfer with the selection's place in DRAM as its source, and the rows that it spans there.
std::pair<Transfer, Range> in_dram(const LineState& line, const Selection& s) {
  const int64_t pixel = line.extent.channels * line.element_bytes, row = line.extent.cols * pixel;
  const Range rows = s.rows.span().shifted(s.image * line.extent.rows);
  return {{.src = rows.begin * row + s.cols.first * pixel + s.channels.first * line.element_bytes,
           .src_row = s.rows.step * row,
           .src_col = s.cols.step * pixel,
           .src_channel = s.channels.step,
           .rows = s.rows.count,
           .cols = s.cols.count,
           .channels = s.channels.count * line.element_bytes},
          {rows.begin * row, rows.end * row}};
}

}  // namespace

FeatureMover::FeatureMover(const GroupGraph& group, int64_t member, std::span<LineState> lines,
                           SlotRing& staging, NestWriter& nest)
    : group_(group),
      member_(group.members()[member]),
      layer_(group.flow().graph().layers[member_.layer]),
      lines_(lines),
      staging_(staging),
      nest_(nest) {}

void FeatureMover::fetch(int64_t image, int64_t end) {
  for (const auto& [index, read] : member_.inputs) {
    LineState& line = lines_[index];
    if (!group_.lines()[index].fetched || line.is_direct || line.cols.empty() ||
        line.channels.empty())
      continue;
    const int64_t own =
        group_.flow().images_read(member_.layer, read->value, {image, image + 1}).begin;
    const Range rows = line.take_missing(own, read->rows.needed_end(end));
    if (rows.empty()) continue;
    const Selection selection{own, Strided::of(rows), Strided::of(line.cols),
                              Strided::of(line.channels)};
    line.for_each_run(selection, [&](const LineState::Run& run) {
      auto [transfer, span] = in_dram(line, selection);
      transfer.dst = run.offset;
      transfer.dst_row = run.row_stride;
      transfer.dst_col = run.col_stride;
      nest_.add(0, Fetch{transfer},
                {{Role::kSource, line.dram, span}, {Role::kDestination, run.buffer, run.span}});
    });
  }
}

void FeatureMover::feed(int64_t core, bool is_operand, const Block& block, Slot to,
                        int64_t pixel_bytes) {
  if (block.size() == 0) return;
  const int64_t row_bytes = block.cols.count * pixel_bytes;
  const DataNode whole = to.data(
      Role::kDestination, block.rows.count * row_bytes - pixel_bytes + block.channels.size());
  for_each_part(is_operand ? layer_.operand : layer_.input, block.channels,
                [&](const Part& part, int64_t offset) {
                  const auto input = std::ranges::find(
                      member_.inputs, part.value, [](const auto& in) { return in.read->value; });
                  LineState& line = lines_[input->line];
                  const Selection from{
                      group_.flow()
                          .images_read(member_.layer, part.value, {block.image, block.image + 1})
                          .begin,
                      repeat_if_single(block.rows, line.extent.rows),
                      repeat_if_single(block.cols, line.extent.cols),
                      {part.first, part.count, part.step}};
                  feed_part(core, line, from,
                            {.dst = to.offset + offset,
                             .dst_row = row_bytes,
                             .dst_col = pixel_bytes,
                             .rows = block.rows.count,
                             .cols = block.cols.count,
                             .channels = part.count},
                            whole);
                });
}

void FeatureMover::feed_part(int64_t core, LineState& line, const Selection& from, Transfer to,
                             DataNode block) {
  if (line.is_direct) {
    const Slot slot = stage(line, from);
    const int64_t bytes = to.rows * to.cols * to.channels;
    to.src = slot.offset;
    to.src_row = to.cols * to.channels;
    to.src_col = to.channels;
    nest_.add(core, Feed{to}, {slot.data(Role::kSource, bytes), block});
    return;
  }
  line.for_each_run(from, [&](const LineState::Run& run) {
    Transfer transfer = to;
    transfer.src = run.offset;
    transfer.src_row = run.row_stride;
    transfer.src_col = run.col_stride;
    transfer.src_channel = from.channels.step;
    transfer.dst += run.rows.begin * to.dst_row;
    transfer.rows = run.rows.size();
    nest_.add(core, Feed{transfer}, {{Role::kSource, run.buffer, run.span}, block});
  });
}

Slot FeatureMover::stage(const LineState& line, const Selection& selection) {
  while (!staged_.empty() &&
         (!staging_.still_holds(staged_.front().slot) || std::ssize(staged_) > kSharedFetches))
    staged_.pop_front();
  for (const Staged& known : staged_) {
    if (known.line == &line && known.selection == selection) return known.slot;
  }
  const Slot slot = staged_.emplace_back(&line, selection, staging_.take()).slot;
  auto [in, span] = in_dram(line, selection);
  in.dst = slot.offset;
  in.dst_row = in.cols * in.channels;
  in.dst_col = in.channels;
  nest_.add(
      0, Fetch{in},
      {{Role::kSource, line.dram, span}, slot.data(Role::kDestination, in.rows * in.dst_row)});
  return slot;
}

Selection FeatureMover::select_output(const Block& block) const {
  return {block.image, block.rows, block.cols, Strided::of(block.channels)};
}

void FeatureMover::store(int64_t image, Range rows) {
  const LineState& line = lines_[member_.line];
  if (!group_.lines()[member_.line].stored || line.is_direct || line.own_cols.empty()) return;
  const Selection selection{image, Strided::of(rows), Strided::of(line.own_cols),
                            Strided::of(line.channels)};
  line.for_each_run(selection, [&](const LineState::Run& run) {
    store(line, selection, run.offset, run.row_stride, run.col_stride,
          {Role::kSource, run.buffer, run.span});
  });
}

void FeatureMover::store(const LineState& line, const Selection& selection, int64_t offset,
                         int64_t row_stride, int64_t col_stride, DataNode data) {
  const auto [dram, span] = in_dram(line, selection);
  const Transfer transfer{offset,       row_stride,   col_stride, 1,         dram.src,
                          dram.src_row, dram.src_col, dram.rows,  dram.cols, dram.channels};
  nest_.add(0, Store{transfer}, {data, {Role::kDestination, line.dram, span}});
}

}  // namespace cimc::inline backend
