// The part of the Emitter for layers on the arrays.

#include <algorithm>

#include "backend/emit/emitter.h"

namespace cimc::inline backend {
namespace {

/// The inputs along one axis that a block of outputs reads.
struct Halo {
  Strided inputs;
  int64_t pad = 0;
};

Halo halo(const ConvAxis& axis, Range outputs) {
  const Range all = footprint(outputs, axis.window), real = intersect(all, {0, axis.inputs});
  if (real.empty()) return {};
  return {{real.begin * axis.step, real.size(), axis.step}, real.begin - all.begin};
}

}  // namespace

const std::vector<SubWeights>& Emitter::sub_operators(int64_t layer, Range outputs) {
  return weight_table_.sub_operators(program_, plan_.first_layer + layer,
                                     plan_.flow->graph().layers[layer], plan_.planner->shape(layer),
                                     plan_.lowering.mappings[layer], outputs);
}

void Emitter::activate(Job& job, const SubWeights& sub, Seat seat, std::optional<DataId> weights) {
  const ConvShape& shape = plan_.planner->shape(piece_->layer);
  const Box& box = job.block.box;
  const Halo y = halo(shape.y, box.rows), x = halo(shape.x, box.cols);
  if (job.fed_channels.empty()) job.sums = take(Memory::kAccumulators, job.core, box.size());
  if (const Range channels = sub.slice.inputs; job.fed_channels != channels) {
    job.fed_channels = channels;
    job.input = take(Memory::kLocal, job.core, y.inputs.count * x.inputs.count * channels.size());
    features_.feed({.image = job.block.image,
                    .rows = y.inputs,
                    .cols = x.inputs,
                    .channels = channels,
                    .core = job.core,
                    .block = job.input.data,
                    .address = job.input.address,
                    .pixel_bytes = channels.size()});
  }
  const Mac mac{seat,  job.input.address, y.inputs.count,  x.inputs.count, y.pad,
                x.pad, job.sums.address,  box.rows.size(), box.cols.size()};
  const DataAccess reads[] = {{job.input.data}, {weights.value_or(job.input.data)}};
  graph_.add(engine_id(Unit::kArray, job.core), mac, reads, {{{job.sums.data}}});
}

void Emitter::drain(const Job& job, const Partials& partials) {
  const Slot operand = take(Memory::kLocal, job.core, operand_bytes(job.block));
  const Finish common = feed_operand(job.core, job.block, operand);
  finish(job.core, job.block, common, partials, {{job.sums.data}, {operand.data}},
         [&](const Finish& part) {
           return Drain{part,
                        job.sums.address + (part.top - common.top) * part.cols * part.channels};
         });
}

void Emitter::emit_rewritten() {
  const std::vector<Range> slices =
      output_slices(plan_.planner->shape(piece_->layer), plan_.lowering.mappings[piece_->layer],
                    piece_->box.channels);
  const std::vector<Block> all = blocks();
  weights_.begin_piece(piece_->layer, piece_->pin_weights);
  for (size_t first = 0; first < slices.size(); first += blocking_->slices_in_flight) {
    const size_t last = std::min(first + blocking_->slices_in_flight, slices.size());
    std::vector<Job> round;
    for (Block block : all) {
      for (size_t slice = first; slice < last; ++slice) {
        block.box.channels = slices[slice];
        round.push_back({.core = next_core(), .block = block});
        if (std::ssize(round) < target_.cores.count) continue;
        emit_round(round);
        round.clear();
      }
    }
    emit_round(round);
  }
  weights_.end_piece();
}

/// Jobs on different cores go through their sub-operators in step, so that they share each load.
void Emitter::emit_round(std::span<Job> jobs) {
  struct Team {
    const std::vector<SubWeights>* subs = nullptr;
    std::vector<Job*> jobs;
    std::vector<int64_t> cores;
  };
  std::vector<Team> teams;
  size_t steps = 0;
  for (Job& job : jobs) {
    const std::vector<SubWeights>* subs = &sub_operators(piece_->layer, job.block.box.channels);
    auto team = std::ranges::find(teams, subs, &Team::subs);
    if (team == teams.end()) team = teams.insert(team, {subs});
    team->jobs.push_back(&job);
    team->cores.push_back(job.core);
    steps = std::max(steps, subs->size());
  }
  for (size_t step = 0; step < steps; ++step) {
    for (const Team& team : teams) {
      if (step >= team.subs->size()) continue;
      const SubWeights& sub = (*team.subs)[step];
      const std::vector<WeightMover::Seated> seats = weights_.seat(sub, team.cores);
      const Parkable parkable{piece_->layer, team.jobs[0]->block.box.channels, step, team.cores[0],
                              sub.rectangle.rows.size() * sub.rectangle.cols.size()};
      Use& use = uses_.try_emplace(sub.id, parkable, seats[0].data).first->second;
      use.is_written_once &=
          seats.size() == 1 && seats[0].data == use.first_write && is_compact(sub.slice.tile);
      for (size_t i = 0; i < seats.size(); ++i)
        activate(*team.jobs[i], sub, seats[i].seat, seats[i].data);
    }
  }
  for (const Job& job : jobs) drain(job, {});
}

void Emitter::park_weights() {
  const auto idle_cycles = [&](int64_t more_bytes) {
    const int64_t moved = weights_.loaded_bytes() + features_.moved_bytes() + more_bytes;
    return elapsed_cycles_ - ratio(moved, target_.dram.bytes_per_cycle);
  };
  if (idle_cycles(0) > most_idle_cycles_) {
    most_idle_cycles_ = idle_cycles(0);
    first_late_layer_ = piece_->layer;
  }
  // More at once would push the next piece's own weights out of the weight buffer's queue.
  int64_t room = target_.weight_buffer.bytes() / 2;
  for (; !to_park_.empty() && to_park_.back().layer > piece_->layer; to_park_.pop_back()) {
    const Parkable& next = to_park_.back();
    room -= next.bytes;
    if (room < 0 || idle_cycles(next.bytes) < 0) return;
    const SubWeights& sub = sub_operators(next.layer, next.outputs)[next.index];
    if (uses_.contains(sub.id)) continue;  // In a stream, a later layer may have begun.
    weights_.park(sub, next.core);
    parked_.push_back(next);
  }
}

void Emitter::add_preloads() {
  for (int64_t layer = 0; layer < plan_.flow->layer_count(); ++layer) {
    const ResidentLayer* resident = plan_.planner->resident(layer);
    if (resident == nullptr) continue;
    for (const auto& copy : resident->lanes) {
      for (size_t slice = 0; slice < copy.size(); ++slice) {
        auto sub = sub_operators(layer, resident->slices[slice]).begin();
        for (const ResidentLayer::Lane& lane : copy[slice]) {
          for (Seat seat : lane.seats) {
            seat.sub = sub->id;
            program_.preloads.push_back({lane.core, seat, (sub++)->compact});
          }
        }
      }
    }
  }
}

void Emitter::emit_resident() {
  const ResidentLayer& resident = *plan_.planner->resident(piece_->layer);
  for (Block block : blocks()) {
    const auto& copy = resident.lanes[next_copy_[piece_->layer]++ % resident.spread.copies];
    for (size_t slice = 0; slice < copy.size(); ++slice) {
      block.box.channels = resident.slices[slice];
      if (piece_->box.channels.contains(block.box.channels)) emit_lanes(block, copy[slice]);
    }
  }
}

/// Each lane but the last leaves its sums in the SRAM, and the last adds them to its own.
void Emitter::emit_lanes(const Block& block, std::span<const ResidentLayer::Lane> lanes) {
  Partials partials{.count = std::ssize(lanes) - 1, .stride = 4 * block.box.size()};
  partials.address = partial_sums_.take(partials.count * partials.stride).begin;
  auto sub = sub_operators(piece_->layer, block.box.channels).begin();
  for (const ResidentLayer::Lane& lane : lanes) {
    Job job{.core = lane.core, .block = block};
    for (Seat seat : lane.seats) {
      seat.sub = sub->id;
      activate(job, *sub++, seat, std::nullopt);
    }
    if (&lane == &lanes.back()) {
      drain(job, partials);
      return;
    }
    const Finish spill =
        spill_to(block, partials.address + std::ssize(partials.reads) * partials.stride);
    partials.reads.push_back(
        {graph_.claim(Memory::kSram, 0, {spill.dst, spill.dst + partials.stride})});
    graph_.add(engine_id(Unit::kVector, job.core), Drain{spill, job.sums.address},
               {{{job.sums.data}}}, {&partials.reads.back(), 1});
  }
}

}  // namespace cimc::inline backend
