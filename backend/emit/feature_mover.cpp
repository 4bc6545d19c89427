#include "backend/emit/feature_mover.h"

#include <algorithm>

#include "support/error.h"

namespace cimc::inline backend {
namespace {

constexpr int64_t kUnset = -1;

// DRAM transfers are cut to about this, so that the cores can start on the first rows, and the
// channel on the first results.
constexpr int64_t kTransferBytes = 4096;

/// Calls `visit(rows, offset, stride)` for runs of at most `most` of `rows` whose addresses are
/// `stride` apart. `offset` counts the rows before the run.
template <class Visit>
void for_each_run(const Buffer& buffer, Strided rows, int64_t most, Visit visit) {
  const auto address = [&](int64_t i) { return buffer.rows[rows.first + i * rows.step].address; };
  for (int64_t begin = 0, end = 1; begin < rows.count; begin = end++) {
    const int64_t stride = rows.step * buffer.row_bytes();
    while (end < rows.count && end - begin < most && address(end) - address(end - 1) == stride)
      ++end;
    visit(Strided{rows.first + begin * rows.step, end - begin, rows.step}, begin, stride);
  }
}

/// A value with one row or column gives it for every row or column that is asked for.
Strided repeat_if_single(Strided wanted, int64_t size) {
  return size == 1 ? Strided{0, wanted.count, 0} : wanted;
}

int64_t distinct(Strided strided) { return strided.step == 0 ? 1 : strided.count; }

}  // namespace

FeatureMover::FeatureMover(const Dataflow& flow, const Schedule& schedule, const MemoryPlan& plan,
                           TopGraph& graph)
    : flow_(flow),
      schedule_(schedule),
      plan_(plan),
      graph_(graph),
      sram_rows_(plan.buffers.size()),
      dram_rows_(flow.value_count()),
      dram_addresses_(flow.value_count(), kUnset),
      dram_claims_(flow.value_count()),
      last_pieces_(flow.value_count()) {
  for (int64_t piece = 0; piece < std::ssize(schedule.pieces); ++piece) {
    for (const Read& read : flow.reads(schedule.pieces[piece].layer))
      last_pieces_[read.value] = piece;
  }
}

void FeatureMover::begin_piece(int64_t piece, Range staging) {
  piece_ = piece;
  staging_ = RingAllocator(staging);
}

int64_t FeatureMover::dram_address(ValueId value) {
  constexpr int64_t kAlignment = 64;
  if (dram_addresses_[value] != kUnset) return dram_addresses_[value];
  const int64_t bytes = flow_.bytes(value);
  const bool is_passing = flow_.producer(value) >= 0 && !flow_.is_output(value);
  auto region = std::ranges::find_if(dram_regions_, [&](const DramRegion& r) {
    return is_passing && r.last_piece < piece_ && r.addresses.size() >= bytes;
  });
  if (region == dram_regions_.end()) {
    region =
        dram_regions_.insert(region, {Range{0, bytes}.shifted(round_up(dram_bytes_, kAlignment))});
    dram_bytes_ = region->addresses.end;
  }
  region->last_piece = is_passing ? last_pieces_[value] : std::ssize(schedule_.pieces);
  dram_claims_[value] = graph_.claim(Memory::kDram, 0, region->addresses);
  return dram_addresses_[value] = region->addresses.begin;
}

Transfer FeatureMover::dram_transfer(const Selection& s) {
  const Extent& extent = flow_.extent(s.value);
  const int64_t element = flow_.graph().values[s.value].bytes;
  moved_bytes_ += s.rows.count * s.cols.count * s.channels.count * element;
  const int64_t pixel = extent.channels * element, row = extent.cols * pixel;
  return {.src = dram_address(s.value) + (s.image * extent.rows + s.rows.first) * row +
                 s.cols.first * pixel + s.channels.first * element,
          .src_row = s.rows.step * row,
          .src_col = s.cols.step * pixel,
          .src_channel = s.channels.step,
          .rows = s.rows.count,
          .cols = s.cols.count,
          .channels = s.channels.count * element};
}

DataAccess FeatureMover::access(DataId data, const Selection& s) const {
  return {data, {s.image, s.image + 1}, s.cols.span(), s.channels.span()};
}

std::vector<DataAccess> FeatureMover::dram_accesses(const Selection& s) {
  std::vector<DataAccess> accesses;
  if (flow_.producer(s.value) < 0) return accesses;  // It is there from the start.
  // The rows order a value's own accesses, and the claim orders them after the previous value's.
  accesses.push_back({.data = dram_claims_[s.value], .cols = {}});
  std::vector<DataId>& rows = dram_rows_[s.value];
  while (std::ssize(rows) < flow_.extent(s.value).rows) rows.push_back(graph_.add_data());
  for (int64_t i = 0; i < distinct(s.rows); ++i)
    accesses.push_back(access(rows[s.rows.first + i * s.rows.step], s));
  return accesses;
}

int64_t FeatureMover::address(const Buffer& buffer, int64_t row, const Selection& s) const {
  const int64_t pixel =
      (s.image - buffer.images.begin) * buffer.cols.size() + s.cols.first - buffer.cols.begin;
  return buffer.rows[row].address + pixel * buffer.pixel_bytes() +
         (s.channels.first - buffer.channels.begin) * buffer.element_bytes;
}

DataId FeatureMover::row_data(int64_t index, int64_t row) {
  const Buffer& buffer = plan_.buffers[index];
  sram_rows_[index].resize(buffer.rows.size(), kUnset);
  DataId& data = sram_rows_[index][row];
  if (data == kUnset) {
    data = graph_.claim(Memory::kSram, 0,
                        Range{0, buffer.row_bytes()}.shifted(buffer.rows[row].address));
  }
  return data;
}

void FeatureMover::fetch_missing(int64_t index, Strided rows) {
  const Buffer& buffer = plan_.buffers[index];
  const auto is_missing = [&](int64_t i) {
    return sram_rows_[index].empty() || sram_rows_[index][rows.first + i * rows.step] == kUnset;
  };
  const auto fetch = [&](Strided run, int64_t, int64_t stride) {
    for (int64_t image = buffer.images.begin; image < buffer.images.end; ++image) {
      const Selection selection{buffer.value, image, run, Strided::of(buffer.cols),
                                Strided::of(buffer.channels)};
      Transfer transfer = dram_transfer(selection);
      transfer.dst = address(buffer, run.first, selection);
      transfer.dst_row = stride;
      transfer.dst_col = buffer.pixel_bytes();
      std::vector<DataAccess> writes;
      for (int64_t i = 0; i < run.count; ++i)
        writes.push_back(access(row_data(index, run.first + i * run.step), selection));
      graph_.add(engine_id(Unit::kFetch), Fetch{transfer}, dram_accesses(selection), writes);
    }
  };
  for (int64_t begin = 0; begin < distinct(rows); ++begin) {
    int64_t end = begin;
    while (end < distinct(rows) && is_missing(end)) ++end;
    for_each_run(buffer, {rows.first + begin * rows.step, end - begin, rows.step},
                 ceil_div(kTransferBytes, buffer.row_bytes()), fetch);
    begin = end;
  }
}

void FeatureMover::feed(const FeedRequest& request) {
  if (request.rows.count == 0 || request.cols.count == 0) return;
  const int64_t index = schedule_.pieces[piece_].layer;
  const Layer& layer = flow_.graph().layers[index];
  const std::vector<Read>& reads = flow_.reads(index);
  for_each_part(
      request.is_operand ? layer.operand : layer.input, request.channels,
      [&](const Part& part, int64_t offset) {
        const Extent& extent = flow_.extent(part.value);
        const Selection selection{
            part.value,
            flow_.images_read(index, part.value, {request.image, request.image + 1}).begin,
            repeat_if_single(request.rows, extent.rows),
            repeat_if_single(request.cols, extent.cols),
            {part.first, part.count, part.step}};
        const Transfer to{.dst = request.address + offset,
                          .dst_row = request.cols.count * request.pixel_bytes,
                          .dst_col = request.pixel_bytes,
                          .rows = request.rows.count,
                          .cols = request.cols.count,
                          .channels = part.count};
        const auto read = std::ranges::find_if(reads, [&](const Read& r) {
          return r.value == part.value && r.is_operand == request.is_operand;
        });
        const int64_t buffer = plan_.pieces[piece_].reads[read - reads.begin()];
        if (buffer == kNoBuffer) {
          feed_from_dram(selection, to, request);
        } else {
          feed_from_sram(buffer, selection, to, request);
        }
      });
}

void FeatureMover::feed_from_sram(int64_t index, const Selection& selection, Transfer to,
                                  const FeedRequest& request) {
  const Buffer& buffer = plan_.buffers[index];
  if (buffer.fetched) fetch_missing(index, selection.rows);
  std::vector<DataAccess> reads;
  for_each_run(buffer, selection.rows, selection.rows.count,
               [&](Strided run, int64_t offset, int64_t stride) {
                 Transfer transfer = to;
                 transfer.src = address(buffer, run.first, selection);
                 transfer.src_row = stride;
                 transfer.src_col = selection.cols.step * buffer.pixel_bytes();
                 transfer.src_channel = selection.channels.step;
                 transfer.dst += offset * to.dst_row;
                 transfer.rows = run.count;
                 reads.clear();
                 for (int64_t i = 0; i < distinct(run); ++i)
                   reads.push_back(access(row_data(index, run.first + i * run.step), selection));
                 graph_.add(engine_id(Unit::kFeed, request.core), Feed{transfer}, reads,
                            {{{request.block}}});
               });
}

void FeatureMover::feed_from_dram(const Selection& selection, Transfer to,
                                  const FeedRequest& request) {
  ensure(schedule_.pieces[piece_].direct, "a piece reads outside its windows");
  const Range room = staging_.take(to.rows * to.cols * to.channels);
  const DataAccess staged[] = {{graph_.claim(Memory::kSram, 0, room)}};
  Transfer in = dram_transfer(selection);
  in.dst = to.src = room.begin;
  in.dst_row = to.src_row = to.cols * to.channels;
  in.dst_col = to.src_col = to.channels;
  graph_.add(engine_id(Unit::kFetch), Fetch{in}, dram_accesses(selection), staged);
  graph_.add(engine_id(Unit::kFeed, request.core), Feed{to}, staged, {{{request.block}}});
}

void FeatureMover::write_output(int64_t image, const Box& block,
                                const std::function<void(const OutputRun&)>& emit) {
  const ValueId value = flow_.output(schedule_.pieces[piece_].layer);
  const Selection selection{value, image, Strided::of(block.rows), Strided::of(block.cols),
                            Strided::of(block.channels)};
  const int64_t index = plan_.pieces[piece_].output;
  if (index == kNoBuffer) {
    const int64_t pixel = block.channels.size() * flow_.graph().values[value].bytes,
                  row = block.cols.size() * pixel;
    const Range room = staging_.take(block.rows.size() * row);
    const DataAccess staged[] = {{graph_.claim(Memory::kSram, 0, room)}};
    emit({block.rows, room.begin, row, pixel, staged});
    store(selection, room.begin, row, pixel, staged);
    return;
  }
  const Buffer& buffer = plan_.buffers[index];
  std::vector<DataAccess> writes;
  for_each_run(buffer, selection.rows, selection.rows.count,
               [&](Strided run, int64_t, int64_t stride) {
                 writes.clear();
                 for (int64_t i = 0; i < run.count; ++i)
                   writes.push_back(access(row_data(index, run.first + i), selection));
                 emit({run.span(), address(buffer, run.first, selection), stride,
                       buffer.pixel_bytes(), writes});
               });
}

void FeatureMover::store(const Selection& selection, int64_t address, int64_t row_stride,
                         int64_t col_stride, std::span<const DataAccess> reads) {
  const Transfer dram = dram_transfer(selection);
  const Transfer transfer{address,      row_stride,   col_stride, 1,         dram.src,
                          dram.src_row, dram.src_col, dram.rows,  dram.cols, dram.channels};
  graph_.add(engine_id(Unit::kStore), Store{transfer}, reads, dram_accesses(selection));
}

void FeatureMover::end_piece() {
  const Piece& piece = schedule_.pieces[piece_];
  const ValueId value = flow_.output(piece.layer);
  const int64_t index = plan_.pieces[piece_].output;
  if (index == kNoBuffer || (schedule_.homes[value] != Home::kDram && !flow_.is_output(value)))
    return;
  const Buffer& buffer = plan_.buffers[index];
  const int64_t row_bytes = piece.box.cols.size() * piece.box.channels.size();
  for (int64_t image = piece.images.begin; image < piece.images.end; ++image) {
    for_each_run(buffer, Strided::of(piece.box.rows), ceil_div(kTransferBytes, row_bytes),
                 [&](Strided run, int64_t, int64_t stride) {
                   const Selection selection{value, image, run, Strided::of(piece.box.cols),
                                             Strided::of(piece.box.channels)};
                   std::vector<DataAccess> reads;
                   for (int64_t i = 0; i < run.count; ++i)
                     reads.push_back(access(row_data(index, run.first + i), selection));
                   store(selection, address(buffer, run.first, selection), stride,
                         buffer.pixel_bytes(), reads);
                 });
  }
}

void FeatureMover::bind(Segment& segment) {
  const Graph& graph = flow_.graph();
  for (const Port& port : graph.inputs)
    segment.inputs.push_back({port.edge, dram_address(port.value)});
  for (const Port& port : graph.outputs)
    segment.outputs.push_back({port.edge, dram_address(port.value)});
  for (ValueId value = 0; value < flow_.value_count(); ++value) {
    if (!flow_.is_constant(value) || dram_addresses_[value] == kUnset) continue;
    segment.constants.push_back({dram_addresses_[value], graph.values[value].codes});
    segment.constants.back().bytes.resize(flow_.bytes(value));  // For timing only, it has no codes.
  }
  segment.dram_bytes = dram_bytes_;
}

}  // namespace cimc::inline backend
