#include "backend/emit/conv_nest.h"

#include <algorithm>
#include <ranges>

namespace cimc::inline backend {
namespace {

/// A core's work on one block of one output slice.
class Job {
 public:
  Job(const PieceContext& piece, const ConvShape& shape, int64_t core, const Block& block,
      Slot sums)
      : piece_(&piece), shape_(&shape), core_(core), block_(block), sums_(sums) {}

  /// Feeds the sub-operator's inputs, unless `is_fed` says that the last ones serve, and runs it.
  void activate(const SubWeights& sub, Seat seat, BufferId arrays, bool is_fed) {
    if (block_.size() == 0) return;
    const auto y = shape_->y.halo(block_.rows, sub.slice.tap_y),
               x = shape_->x.halo(block_.cols, sub.slice.tap_x);
    const Block inputs{block_.image, y.inputs, x.inputs, sub.slice.inputs};
    const bool is_all_padding = inputs.size() == 0;
    if (is_all_padding && sub.slice.tile.bias_rows == 0) return;
    if (!is_fed) {
      input_ = piece_->memories.input(core_, piece_->blocking);
      piece_->features.feed(core_, false, inputs, input_, inputs.channels.size());
    }
    seat.sub = sub.id;
    piece_->nest.add(core_,
                     Mac{seat, input_.offset, y.inputs.count, x.inputs.count, y.pad, x.pad,
                         sums_.offset, block_.rows.count, block_.cols.count},
                     {input_.data(Role::kSource, inputs.size()),
                      sums_.data(Role::kDestination, block_.size()),
                      {Role::kArray, arrays, {seat.array, seat.array + 1}}});
  }

  void drain(const Partials& partials) const {
    if (block_.size() == 0) return;
    piece_->finish(core_, block_, partials, [&](const Finish& part, int64_t skipped) {
      const Slot from{sums_.buffer, sums_.offset + skipped * part.cols * part.channels};
      return std::pair(Drain{part, from.offset},
                       from.data(Role::kSource, part.rows * part.cols * part.channels));
    });
  }

  void spill(Slot to) const {
    piece_->nest.add(core_, Drain{piece_->spill(block_, to), sums_.offset},
                     {sums_.data(Role::kSource, block_.size()),
                      to.data(Role::kDestination, kSumBytes * block_.size())});
  }

 private:
  const PieceContext* piece_;
  const ConvShape* shape_;
  int64_t core_;
  Block block_;
  Slot sums_, input_;
};

bool has_pixels(const Block& block) { return block.rows.count * block.cols.count > 0; }

/// Several output slices at a time, each with a team of cores that share its loads. The teams go
/// through their sub-operators in step.
class WrittenConv {
 public:
  WrittenConv(const PieceContext& piece, const Mapping& mapping, WeightMover& weights,
              WeightCopy copy)
      : piece_(piece),
        blocking_(piece.blocking),
        shape_(mapping.shape),
        weights_(weights),
        copy_(copy),
        rounds_(piece, shape_.y.phases, shape_.x.phases),
        stays_(rounds_.count() > 1 && mapping.sub_operators <= weights.array_count()) {}

  void run(std::span<const OutputSlice> all) {
    // Many small loads would waste bursts and code.
    const Range bytes = hull(all.front().bytes, all.back().bytes);
    if (copy_.source.empty() && 8 * bytes.size() <= weights_.ring_bytes())
      copy_ = weights_.load(bytes);
    piece_.nest.repeat(ceil_div(std::ssize(all), blocking_.slices), [&](int64_t set) {
      const Range part = nth_part(std::ssize(all), blocking_.slices, set);
      add_slices(all.subspan(part.begin, part.size()));
    });
    rounds_.store();
  }

 private:
  struct Team {
    const OutputSlice* slice = nullptr;
    WeightCopy copy;
    std::vector<int64_t> members;  // Those that have work, by their place in the team.
    std::vector<WeightMover::Destination> seats;  // By member, of the latest write or the first.
    std::vector<Job> jobs;                        // By member and depth.
  };

  void add_slices(std::span<const OutputSlice> slices) {
    const Range bytes = hull(slices.front().bytes, slices.back().bytes);
    const bool is_reused = !stays_ && rounds_.count() > 1 && bytes.size() <= weights_.ring_bytes();
    const WeightCopy copy = copy_.source.empty() && is_reused ? weights_.load(bytes) : copy_;
    teams_.clear();
    for (const OutputSlice& slice : slices) teams_.push_back({&slice, copy});
    if (stays_) {
      choose_members(rounds_.first());
      for_each_sub([&](Team& team, const SubWeights& sub, bool) { write(team, sub); });
      first_arrays_.clear();
      for (const Team& team : teams_) {
        first_arrays_.resize(first_arrays_.size() + blocking_.teams());
        for (const auto& [member, last] : std::views::zip(team.members, team.seats))
          first_arrays_.end()[member - blocking_.teams()] =
              last.seat.array + 1 - std::ssize(team.slice->subs);
      }
    }
    rounds_.for_each([&](std::span<const Block> blocks) { add_round(blocks); });
  }

  int64_t place_of(const Team& team, int64_t member) const {
    return (&team - teams_.data()) * blocking_.teams() + member;
  }

  void choose_members(std::span<const Block> blocks) {
    for (Team& team : teams_) {
      team.members.clear();
      for (const auto& [member, own] :
           blocks | std::views::chunk(blocking_.depth) | std::views::enumerate) {
        if (std::ranges::any_of(own, has_pixels)) team.members.push_back(member);
      }
    }
  }

  /// Calls `visit(team, sub, is_first_of_its_inputs)`, in loops over taps, inputs and their cuts.
  void for_each_sub(auto visit) {
    NestWriter& nest = piece_.nest;
    const int64_t of_a_tap = std::ssize(teams_[0].slice->inputs) / (shape_.y.taps * shape_.x.taps);
    nest.repeat(shape_.y.taps, [&](int64_t y) {
      nest.repeat(shape_.x.taps, [&](int64_t x) {
        nest.repeat(of_a_tap, [&](int64_t part) {
          const int64_t input = (y * shape_.x.taps + x) * of_a_tap + part;
          int64_t most = 0;
          for (const Team& team : teams_) most = std::max(most, team.slice->inputs[input].size());
          nest.repeat(most, [&](int64_t cut) {
            for (Team& team : teams_) {
              const Range subs = team.slice->inputs[input];
              if (cut < subs.size()) visit(team, team.slice->subs[subs.begin + cut], cut == 0);
            }
          });
        });
      });
    });
  }

  void write(Team& team, const SubWeights& sub) {
    team.seats.clear();
    for (const int64_t member : team.members) {
      const int64_t core = piece_.cores[place_of(team, member)];
      team.seats.push_back({core, {.sub = sub.id, .array = weights_.take_array(core)}});
    }
    if (!team.seats.empty()) weights_.write(sub, team.seats, weights_.arrays(), team.copy);
  }

  void add_round(std::span<const Block> blocks) {
    choose_members(blocks);
    const int64_t depth = blocking_.depth;
    for (Team& team : teams_) {
      team.jobs.clear();
      for (const int64_t member : team.members) {
        const int64_t core = piece_.cores[place_of(team, member)];
        Slot sums = piece_.memories.sums(core, blocking_);
        for (int64_t way = member * depth; way < (member + 1) * depth; ++way) {
          Block block = way < std::ssize(blocks) ? blocks[way] : Block{};
          block.channels = team.slice->outputs;
          team.jobs.emplace_back(piece_, shape_, core, block, sums);
          sums.offset += blocking_.sums;
        }
      }
    }
    for_each_sub([&](Team& team, const SubWeights& sub, bool is_first) {
      if (!stays_) write(team, sub);
      for (const auto& [i, member] : team.members | std::views::enumerate) {
        const int64_t array =
            stays_ ? first_arrays_[place_of(team, member)] + (&sub - team.slice->subs.data())
                   : team.seats[i].seat.array;
        piece_.nest.repeat(depth, [&](int64_t turn) {
          team.jobs[i * depth + turn].activate(sub, {.array = array}, weights_.arrays(),
                                               !is_first && depth == 1);
        });
      }
    });
    for (const Team& team : teams_) {
      for (const auto& own : team.jobs | std::views::chunk(depth))
        piece_.nest.repeat(depth, [&](int64_t turn) { own[turn].drain({}); });
    }
  }

  const PieceContext& piece_;
  const Blocking& blocking_;
  const ConvShape& shape_;
  WeightMover& weights_;
  WeightCopy copy_;
  Rounds rounds_;
  bool stays_;  // The arrays hold a whole slice, and so it is written once for all rounds.
  std::vector<Team> teams_;
  std::vector<int64_t> first_arrays_;  // By place among the cores, if the slices stay.
};

/// Each shard but the last leaves its sums in the SRAM, and the last adds them to its own.
void add_shards(const PieceContext& piece, const PlacedLayer& placed, const Block& block,
                const OutputSlice& slice, std::span<const PlacedLayer::Shard> shards,
                BufferId arrays) {
  const Partials partials =
      shards.size() > 1 ? Partials{piece.partial_sums.take(), std::ssize(shards) - 1} : Partials{};
  std::span<const SubWeights> subs = slice.subs;
  for (const auto& [index, shard] : shards | std::views::enumerate) {
    Job job(piece, placed.mapping.shape, shard.core, block,
            piece.memories.sums(shard.core, piece.blocking));
    piece.nest.repeat(std::ssize(shard.seats), [&](int64_t i) {
      job.activate(subs[i], shard.seats[i], arrays,
                   i > 0 && subs[i].compact == subs[i - 1].compact);
    });
    subs = subs.subspan(shard.seats.size());
    if (index == partials.count) return job.drain(partials);
    job.spill({partials.slot.buffer, partials.slot.offset + index * kSumBytes * block.size()});
  }
}

}  // namespace

void add_written_conv(const PieceContext& piece, const Mapping& mapping,
                      std::span<const OutputSlice> slices, WeightMover& weights, WeightCopy copy) {
  WrittenConv(piece, mapping, weights, copy).run(slices);
}

void add_stationary_conv(const PieceContext& piece, const PlacedLayer& placed,
                         std::span<const OutputSlice> slices, BufferId arrays) {
  Rounds rounds(piece, placed.mapping.shape.y.phases, placed.mapping.shape.x.phases);
  rounds.for_each([&](std::span<const Block> blocks) {
    for (auto [block, copy] : std::views::zip(blocks, placed.shards)) {
      if (!has_pixels(block)) continue;
      piece.nest.repeat(std::ssize(slices), [&](int64_t slice) {
        const Range outputs = slices[slice].outputs;
        if (!piece.box.channels.contains(outputs)) return;
        add_shards(piece, placed, {block.image, block.rows, block.cols, outputs}, slices[slice],
                   copy[slice], arrays);
      });
    }
  });
  rounds.store();
}

}  // namespace cimc::inline backend
