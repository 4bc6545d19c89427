#include "backend/emit/emitter.h"

#include <algorithm>

namespace cimc::inline backend {

Emitter::Emitter(const GraphPlan& plan, std::vector<Parkable> to_park, WeightTable& weights,
                 Program& program)
    : plan_(plan),
      weight_table_(weights),
      program_(program),
      target_(program.target),
      graph_(target_.cores.count),
      features_(*plan.flow, plan.schedule, plan.memory, graph_),
      weights_(target_, graph_),
      cores_(target_.cores.count, {RingAllocator({0, target_.local_bytes()}),
                                   RingAllocator({0, target_.cores.accumulators})}),
      next_copy_(plan.flow->layer_count()),
      to_park_(std::move(to_park)) {}

Emitted Emitter::run() && {
  DebugInfo& debug = program_.debug;
  if (!target_.array.rewritable) add_preloads();
  for (int64_t index = 0; index < std::ssize(plan_.schedule.pieces); ++index) {
    piece_ = &plan_.schedule.pieces[index];
    blocking_ = &plan_.lowering.blockings[index];
    park_weights();
    elapsed_cycles_ += blocking_->cost.cycles;
    graph_.set_piece(std::ssize(debug.pieces));
    debug.pieces.push_back({plan_.first_layer + piece_->layer, piece_->box});

    const Range scratch = plan_.memory.pieces[index].scratch;
    partial_sums_ = RingAllocator({scratch.begin, scratch.begin + blocking_->partial_bytes});
    features_.begin_piece(index, {scratch.begin + blocking_->partial_bytes, scratch.end});
    if (!std::holds_alternative<Conv>(layer().op)) {
      emit_vector();
    } else if (target_.array.rewritable) {
      emit_rewritten();
    } else {
      emit_resident();
    }
    features_.end_piece();
  }

  debug.peak_sram = std::max(debug.peak_sram, plan_.memory.peak_bytes);
  debug.peak_weight_buffer = std::max(debug.peak_weight_buffer, weights_.peak_bytes());
  for (const Core& core : cores_) {
    debug.peak_local = std::max(debug.peak_local, core.local.peak());
    debug.peak_accumulators = std::max(debug.peak_accumulators, core.accumulators.peak());
  }
  Emitted emitted{.parked = std::move(parked_)};
  features_.bind(emitted.segment);
  emitted.segment.queues = std::move(graph_).queues();
  for (const auto& [id, use] : uses_) {
    if (use.is_written_once && use.first.layer >= first_late_layer_ && most_idle_cycles_ > 0)
      emitted.parkable.push_back(use.first);
  }
  return emitted;
}

std::vector<Block> Emitter::blocks() const {
  const Box& box = piece_->box;
  std::vector<Block> blocks;
  for (int64_t image = piece_->images.begin; image < piece_->images.end; ++image) {
    for (int64_t y = 0; y < blocking_->rows.count; ++y) {
      for (int64_t x = 0; x < blocking_->cols.count; ++x) {
        blocks.push_back({image,
                          {blocking_->rows.block(y).shifted(box.rows.begin),
                           blocking_->cols.block(x).shifted(box.cols.begin), box.channels}});
      }
    }
  }
  return blocks;
}

int64_t Emitter::next_core() {
  const std::span<const int64_t> cores = plan_.planner->cores(piece_->layer);
  return cores[turn_++ % std::ssize(cores)];
}

Slot Emitter::take(Memory memory, int64_t core, int64_t size) {
  const Range room =
      (memory == Memory::kLocal ? cores_[core].local : cores_[core].accumulators).take(size);
  return {graph_.claim(memory, core, room), room.empty() ? 0 : room.begin};
}

int64_t Emitter::operand_bytes(const Block& block) const {
  const Extent extent = operand_extent(plan_.flow->graph(), layer());
  return std::min(block.box.rows.size(), extent.rows) *
         std::min(block.box.cols.size(), extent.cols) *
         std::min(block.box.channels.size(), extent.channels);
}

Finish Emitter::describe(const Block& block) const {
  const auto& [rows, cols, channels] = block.box;
  return {.layer = plan_.first_layer + piece_->layer,
          .rows = rows.size(),
          .cols = cols.size(),
          .channels = channels.size(),
          .image = block.image,
          .top = rows.begin,
          .left = cols.begin,
          .channel = channels.begin};
}

Finish Emitter::spill_to(const Block& block, int64_t address) const {
  Finish spill = describe(block);
  spill.spill = 1;
  spill.dst = address;
  spill.dst_col = 4 * spill.channels;
  spill.dst_row = spill.cols * spill.dst_col;
  return spill;
}

Finish Emitter::feed_operand(int64_t core, const Block& block, Slot operand) {
  Finish common = describe(block);
  if (layer().operand.parts.empty()) return common;
  const Extent extent = operand_extent(plan_.flow->graph(), layer());
  const Range rows = extent.rows > 1 ? block.box.rows : Range{0, 1};
  const Range cols = extent.cols > 1 ? block.box.cols : Range{0, 1};
  features_.feed({.is_operand = true,
                  .image = block.image,
                  .rows = Strided::of(rows),
                  .cols = Strided::of(cols),
                  .channels = block.box.channels,
                  .core = core,
                  .block = operand.data,
                  .address = operand.address,
                  .pixel_bytes = common.channels});
  common.operand = operand.address;
  common.operand_row = extent.rows > 1 ? cols.size() * common.channels : 0;
  common.operand_col = extent.cols > 1 ? common.channels : 0;
  return common;
}

void Emitter::finish(int64_t core, const Block& block, Finish common, const Partials& partials,
                     std::vector<DataAccess> reads,
                     const std::function<Operation(const Finish&)>& make) {
  reads.append_range(partials.reads);
  features_.write_output(block.image, block.box, [&](const OutputRun& run) {
    const int64_t skipped = run.rows.begin - block.box.rows.begin;
    Finish part = common;
    part.rows = run.rows.size();
    part.top = run.rows.begin;
    part.operand += skipped * common.operand_row;
    if (partials.count > 0) {
      part.partials = partials.count;
      part.partial = partials.address + 4 * skipped * common.cols * common.channels;
      part.partial_stride = partials.stride;
    }
    part.dst = run.address;
    part.dst_row = run.row_stride;
    part.dst_col = run.col_stride;
    graph_.add(engine_id(Unit::kVector, core), make(part), reads, run.writes);
  });
}

}  // namespace cimc::inline backend
