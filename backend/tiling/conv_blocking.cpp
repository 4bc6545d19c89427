#include "backend/tiling/conv_blocking.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace cimc::inline backend {
namespace {

/// The work along one axis of a plane.
struct AxisWork {
  AxisWork(const ConvAxis& axis, const TileAxis& tile, const AxisCut& cut, int64_t size)
      : rounds(cut.rounds(size)), largest(cut.largest(size)) {
    const int64_t blocks = cut.blocks(size);
    // Under scattering each block starts afresh.
    tiles = blocks == 1
                ? tile.sweep(size)
                : ceil_div(size, tile.advance) + blocks * ceil_div(tile.behind, tile.advance);
    busiest_tiles =
        (rounds - 1) * tile.sweep(largest) + tile.sweep(cut.block(size, rounds - 1, 0).size());
    inputs = std::min(axis.reach(size) + (blocks - 1) * (axis.window.kernel - axis.window.stride),
                      blocks * axis.reach(largest));
  }

  int64_t rounds, largest;
  int64_t tiles, inputs;  // Of all blocks.
  int64_t busiest_tiles;  // Of the first way's.
};

/// Prices the ways to cut one piece under one mapping, and keeps the best.
class ConvBlocker {
 public:
  ConvBlocker(const Mapping& mapping, const Work& work, const Estimator& estimator)
      : shape_(mapping.shape),
        mapping_(mapping),
        tile_(mapping.tile),
        work_(work),
        estimator_(estimator),
        target_(estimator.target()),
        planes_(work, shape_.y.phases, shape_.x.phases),
        slices_(ceil_div(mapping.out_slices() * work.channels, shape_.channels())),
        outputs_(work.images * work.rows * work.cols * work.channels),
        real_taps_(shape_.y.real_share() * shape_.x.real_share()) {}

  std::optional<Blocking> stationary(const Replication& replication) && {
    shards_ = replication.shards(mapping_);
    const auto time = [&](Blocking& b, const Counts& counts) {
      time_stationary(b, counts, replication);
    };
    search({}, replication.copies, time);
    if (!best_) search({.halves_local = false, .halves_sums = false}, replication.copies, time);
    return best_;
  }

  std::optional<Blocking> written(Residency residency) && {
    const auto time = [&](Blocking& b, const Counts& counts) {
      time_written(b, counts, residency);
    };
    const int64_t cores = target_.cores.count;
    // More slices at once mean fewer writes, but need more of the weight buffer and divide less
    // evenly.
    double previous = HUGE_VAL;
    for (int64_t slices = std::min(slices_, cores); slices > 0; --slices) {
      if (cores % slices != 0 && slices < slices_) continue;
      waits_for_weights_ = false;
      double score = search({.slices = slices}, cores / slices, time);
      if (waits_for_weights_) score = std::min(score, search_deeper(slices, time));
      if (score > tuning::kModelError * std::exchange(previous, score) && !waits_for_weights_)
        break;
    }
    // Each further core must be written to, and needs code of its own.
    while (best_ && best_->teams() > 1) {
      const Blocking start{
          .slices = best_->slices, .depth = best_->depth, .halves_sums = best_->halves_sums};
      const double known = best_score_;
      if (search(start, best_->teams() / 2 * start.depth, time) >= known) break;
    }
    if (!best_ || is_cramped(*best_)) {
      const int64_t slices = best_ ? best_->slices : 1;
      search({.slices = slices, .halves_local = false, .halves_sums = false}, cores / slices, time);
    }
    return best_;
  }

 private:
  /// What a blocking does, apart from moving weights.
  struct Counts {
    Events events;
    int64_t rounds = 0;         // Of each set of slices.
    int64_t row_rounds = 0;     // The next layer can start on all but the last of these.
    int64_t busiest_tiles = 0;  // That one core sweeps with one sub-operator.
    int64_t tiles = 0;          // Of one slice.
    int64_t fed_bytes = 0;
  };

  /// With few tiles in a block, halos may cost more than giving up the overlap.
  bool is_cramped(const Blocking& b) const {
    return b.grid.rounds(planes_) > 1 && b.grid.rows.tiles * b.grid.cols.tiles < 8;
  }

  int64_t partial_budget() const { return target_.sram.bytes() / 8; }

  /// More outputs for each write of the weights: in several blocks, and with all accumulators.
  double search_deeper(int64_t slices, auto time) {
    const int64_t teams = target_.cores.count / slices;
    double least = HUGE_VAL;
    for (const bool halves_sums : {true, false}) {
      double previous = HUGE_VAL;
      for (int64_t depth = halves_sums ? 2 : 1, misses = 0; misses < (depth > 4 ? 2 : 1);
           depth = next_count(depth)) {
        const double found = search({.slices = slices, .depth = depth, .halves_sums = halves_sums},
                                    teams * depth, time);
        misses = found < previous ? 0 : misses + 1;
        previous = std::min(previous, found);
      }
      least = std::min(least, previous);
    }
    return least;
  }

  /// Tries the grids for `start`, and gives their best score.
  double search(const Blocking& start, int64_t ways, auto time) {
    BlockLimits limits = block_limits(start, work_, target_);
    if (shards_ > 1)
      limits.sums = std::min(limits.sums, partial_budget() / (kSumBytes * (shards_ - 1)));
    double least = HUGE_VAL;
    for_each_grid(
        planes_, tile_.y.advance, tile_.x.advance, ways,
        [&](int64_t cols) { return most_rows(cols, limits); },
        [&](const Grid& grid) {
          Blocking b = start;
          b.grid = grid;
          b.depth = std::min(b.depth, grid.ways());
          time(b, count(b));
          add_scratch(b, work_, target_);
          const double score = estimator_.score(b.cost);
          least = std::min(least, score);
          if (score < best_score_) best_ = b, best_score_ = score;
        });
    return least;
  }

  int64_t most_rows(int64_t cols, const BlockLimits& limits) const {
    const int64_t in_row = shape_.x.reach(cols) * tile_.pixel_inputs();
    const int64_t sum_row = cols * tile_.pixel_outputs();
    const int64_t operand_row = sum_row * shape_.operand_bytes;
    const Window& window = shape_.y.window;
    int64_t rows = (limits.local - (window.kernel - window.stride) * in_row) /
                   (window.stride * in_row + operand_row);
    // A block may hold all the input's rows, and then padding is free.
    if (const int64_t spare = limits.local - shape_.y.reach(planes_.rows) * in_row; spare >= 0)
      rows = std::max(rows, operand_row > 0 ? spare / operand_row : planes_.rows);
    return std::min(rows, limits.sums / sum_row);
  }

  Counts count(Blocking& b) const {
    const AxisWork y(shape_.y, tile_.y, b.grid.rows, planes_.rows);
    const AxisWork x(shape_.x, tile_.x, b.grid.cols, planes_.cols);
    b.channels = tile_.pixel_outputs();
    b.input_bytes = shape_.y.reach(y.largest) * shape_.x.reach(x.largest) * tile_.pixel_inputs();
    b.sums = y.largest * x.largest * b.channels;
    b.operand_bytes = b.sums * shape_.operand_bytes;

    const int64_t subs = mapping_.sub_operators, plane_rounds = planes_.rounds(b.grid.planes);
    // Blocks that share a write take turns in the local buffer, and so come again for each one.
    const int64_t feeds = b.depth > 1 ? subs : std::max(mapping_.in_slices, shards_);
    const int64_t depth = tile_.groups * shape_.in_channels * shape_.y.taps * shape_.x.taps;
    Counts counts{.rounds = plane_rounds * y.rounds * x.rounds,
                  .row_rounds = plane_rounds * y.rounds,
                  .busiest_tiles = plane_rounds * b.depth * y.busiest_tiles * x.busiest_tiles,
                  .tiles = planes_.size() * y.tiles * x.tiles,
                  .fed_bytes = planes_.size() * y.inputs * x.inputs * slices_ * depth * feeds /
                               mapping_.in_slices};
    // Separate taps that fall on padding are neither fed nor run.
    for (int64_t* count : {&counts.fed_bytes, &counts.busiest_tiles, &counts.tiles})
      *count = static_cast<int64_t>(static_cast<double>(*count - 1) * real_taps_) + 1;
    const int64_t rows = ceil_div(mapping_.written_rows, subs);
    Events& events = counts.events;
    events = mac_cost(target_, {counts.tiles * slices_ * subs, rows, rows,
                                ceil_div(mapping_.cells, mapping_.written_rows)})
                 .events;
    events.add(feed_cost(target_, counts.fed_bytes + outputs_ * shape_.operand_bytes).events);
    events.add(vector_cost(target_, {outputs_, 1, kSumBytes, shards_ - 1, shape_.operand_bytes,
                                     shape_.output_bytes})
                   .events);
    if (shards_ > 1)
      events.add(vector_cost(target_, {outputs_, 1, kSumBytes, 0, 0, kSumBytes}).events,
                 shards_ - 1);

    b.cost.activations = events.activations;
    b.cost.sram_bytes = events.sram_bytes;
    b.cost.instructions = b.grid.blocks(planes_) * slices_ * (feeds + subs + shards_);
    if (work_.direct) {
      const auto bursts = [&](int64_t bytes, int64_t run) {
        return bytes / run * burst_bytes(target_, {.channels = run}, true);
      };
      add_scratch(b, work_, target_);
      const bool shares =
          shape_.groups == 1 && b.grid.ways() <= std::min(b.staging.count, kSharedFetches);
      const int64_t sharing = shares ? ceil_div(slices_, ceil_div(slices_, b.slices)) : 1;
      b.cost.direct_bytes =
          bursts(counts.fed_bytes / sharing, tile_.pixel_inputs()) +
          bursts(outputs_ * (shape_.output_bytes + shape_.operand_bytes), b.channels);
    }
    return counts;
  }

  /// Sets the cycles of `cores` cores, of which the busiest sweeps `subs` sub-operators and drains
  /// `slices` slices.
  void time_features(Blocking& b, const Counts& counts, int64_t cores, int64_t subs,
                     int64_t slices) const {
    const int64_t rate = target_.sram.bytes_per_cycle;
    const auto array =
        static_cast<double>(subs * counts.busiest_tiles * target_.array.activation_cycles);
    const double vector = ratio(outputs_ * shards_, target_.cores.vector_lanes) *
                          ratio(slices * counts.busiest_tiles, slices_ * counts.tiles);
    const double port = ratio(counts.events.sram_bytes, rate),
                 feeds = ratio(counts.fed_bytes, rate);
    const double drains = std::max(vector, port - feeds) / static_cast<double>(b.depth);
    const double busy = array + (b.halves_local ? 0 : feeds) + (b.halves_sums ? 0 : drains);
    // The first feed and the last drain overlap with other layers' work only if rows come in turns.
    const double ends =
        ratio(b.input_bytes * cores, rate) + drains / static_cast<double>(slices * counts.rounds);
    b.cost.fixed_cycles =
        counts.row_rounds > 2 ? ends / static_cast<double>(counts.row_rounds) : ends;
    b.cost.cycles = b.cost.fixed_cycles + std::max({busy, vector, port});
    const int64_t jobs = slices * counts.rounds;
    b.cost.overlap_cycles = std::max(array - std::max(vector, port), 0.0) *
                            ratio(std::min<int64_t>(jobs, b.halves_sums ? 2 : 1), jobs);
  }

  void time_stationary(Blocking& b, const Counts& counts, const Replication& replication) const {
    const int64_t jobs = b.grid.ways() * slices_;
    const int64_t subs = ceil_div(replication.most_on_a_core * slices_, mapping_.out_slices());
    time_features(b, counts, std::min(jobs * shards_, target_.cores.count), subs,
                  ceil_div(subs, replication.shard_size));
    b.cost.energy = energy(counts.events, 0, target_).total();
    b.cost.code_bytes = code_bytes(b, planes_, 1, slices_ * (2 * mapping_.sub_operators + shards_));
    if (shards_ == 1) return;
    const int64_t bytes = kSumBytes * (shards_ - 1) * b.sums;
    b.partials = {std::min(2 * jobs, partial_budget() / bytes), bytes};
  }

  void time_written(Blocking& b, Counts counts, Residency residency) {
    const int64_t arrays = target_.cores.arrays, subs = mapping_.sub_operators;
    const int64_t sets = ceil_div(slices_, b.slices);
    time_features(b, counts, b.cores(), sets * subs, sets);

    // If a core's arrays cannot hold a whole slice, it is written anew in each round.
    const int64_t times = subs > arrays ? counts.rounds : 1, writes = times * slices_ * b.teams();
    const InstructionCost one =
        write_cost(target_, mapping_.written_rows, ceil_div(mapping_.cells, mapping_.written_rows),
                   mapping_.weight_cells);
    counts.events.add(one.events, writes);
    const double writing =
        std::max(static_cast<double>(times * sets) * one.cycles,
                 ratio(writes * one.drain_bytes, target_.weight_buffer.bytes_per_cycle));
    PieceCost& cost = b.cost;
    const double compute = cost.cycles - cost.fixed_cycles;
    const double round = compute / static_cast<double>(sets * counts.rounds);
    double stalls = std::max(writing - compute, 0.0);
    if (arrays == 1) {
      stalls = writing;
    } else if (subs <= arrays && 2 * subs > arrays) {  // Some wait for the last round to end.
      stalls = std::max(stalls, writing * ratio(2 * subs - arrays, subs) -
                                    round * ratio(sets * (subs - 1), subs));
    }
    cost.energy = energy(counts.events, 0, target_).total();
    cost.instructions += writes * subs;
    cost.code_bytes = code_bytes(
        b, planes_, sets, std::min<int64_t>(b.depth, 2) * (3 * std::min<int64_t>(subs, 3) + 2));
    if (residency == Residency::kStreamed) stalls += count_loads(b, times, round);
    cost.cycles += stalls;
    waits_for_weights_ |= subs > arrays && (stalls > 0 || cost.loaded_bytes > cost.weight_bytes);
  }

  /// Gives the cycles that the cores wait because the weight buffer has no room to fetch ahead.
  double count_loads(Blocking& b, int64_t writes_of_each, double round_cycles) const {
    PieceCost& cost = b.cost;
    cost.weight_bytes = shape_.cells();
    cost.loaded_bytes = cost.weight_bytes + slices_ * (mapping_.loaded_bytes - mapping_.bytes);
    cost.weight_window = std::min((b.slices + 1) * mapping_.chunk_bytes, cost.weight_bytes);
    if (writes_of_each == 1) return 0;
    const int64_t held = b.slices * mapping_.bytes, capacity = target_.weight_buffer.bytes();
    if (held > capacity) {
      cost.loaded_bytes *= writes_of_each;
      return 0;
    }
    cost.weight_window = held;
    const double late = estimator_.dram_cycles(static_cast<double>(2 * held - capacity));
    return std::max(late - 2 * round_cycles, 0.0) *
           static_cast<double>(ceil_div(slices_, b.slices) - 1);
  }

  const ConvShape& shape_;
  const Mapping& mapping_;
  const Tile& tile_;
  const Work& work_;
  const Estimator& estimator_;
  const Target& target_;
  Planes planes_;
  int64_t slices_, outputs_, shards_ = 1;
  double real_taps_;
  bool waits_for_weights_ = false;
  std::optional<Blocking> best_;
  double best_score_ = HUGE_VAL;
};

/// What the mapping costs with one block, perfect overlap and each sub-operator written once.
PieceCost least_cost(const Mapping& mapping, Residency residency, const Work& work,
                     const Target& target) {
  const Planes planes(work, mapping.shape.y.phases, mapping.shape.x.phases);
  const int64_t slices = mapping.out_slices(), subs = mapping.sub_operators;
  const int64_t tiles =
      std::llround(mapping.shape.y.real_share() * mapping.shape.x.real_share() *
                   static_cast<double>(planes.size() * mapping.tile.y.sweep(planes.rows) *
                                       mapping.tile.x.sweep(planes.cols)));
  const int64_t rows = mapping.written_rows / subs, cols = mapping.cells / mapping.written_rows;
  InstructionCost macs = mac_cost(target, {slices * tiles * subs, rows, rows, cols});
  const InstructionCost writes =
      write_cost(target, slices * mapping.written_rows, cols, slices * mapping.weight_cells);
  macs.events.add(writes.events);
  const ConvShape& shape = mapping.shape;
  const double taps = static_cast<double>(shape.y.taps * shape.x.taps) * shape.y.real_share() *
                      shape.x.real_share();
  const auto slice_inputs =
      static_cast<int64_t>(taps * static_cast<double>(planes.size() * shape.y.reach(planes.rows) *
                                                      shape.x.reach(planes.cols) *
                                                      mapping.tile.groups * shape.in_channels));
  const int64_t outputs = work.images * work.rows * work.cols * work.channels;
  const InstructionCost drains =
      vector_cost(target, {outputs, 1, kSumBytes, 0, shape.operand_bytes, shape.output_bytes});
  macs.events.add(drains.events);
  macs.events.add(feed_cost(target, slices * slice_inputs + outputs * shape.operand_bytes).events);
  // A slice that the weight buffer cannot hold comes again whenever the accumulators are full.
  const int64_t pixels = work.images * work.rows * work.cols;
  const int64_t held = target.weight_buffer.bytes() / mapping.bytes;
  const int64_t loads = held > 0 || subs <= target.cores.arrays
                            ? 1
                            : ceil_div(pixels * mapping.tile.pixel_outputs(),
                                       target.cores.count * target.cores.accumulators);
  const int64_t passes =
      ceil_div(slices, shape.groups > 1 ? 1 : std::clamp<int64_t>(held, 1, target.cores.count));

  return {.cycles = std::max({std::max({macs.cycles, writes.cycles, drains.cycles}) /
                                  static_cast<double>(target.cores.count),
                              ratio(writes.drain_bytes, target.weight_buffer.bytes_per_cycle),
                              ratio(macs.events.sram_bytes, target.sram.bytes_per_cycle)}),
          .energy = energy(macs.events, 0, target).total(),
          .activations = macs.events.activations,
          .loaded_bytes = residency == Residency::kStreamed ? loads * shape.cells() : 0,
          .direct_bytes = work.direct ? passes * slice_inputs + outputs : 0};
}

}  // namespace

std::optional<Blocking> block_stationary(const Mapping& mapping, const Replication& replication,
                                         const Work& work, const Estimator& estimator) {
  return ConvBlocker(mapping, work, estimator).stationary(replication);
}

std::optional<LayerPlan> choose_mapping(std::span<const Mapping> candidates, Residency residency,
                                        const Work& work, const Estimator& estimator) {
  std::vector<std::pair<double, const Mapping*>> heap;
  heap.reserve(candidates.size());
  for (const Mapping& mapping : candidates) {
    heap.emplace_back(estimator.score(least_cost(mapping, residency, work, estimator.target())),
                      &mapping);
  }
  std::ranges::make_heap(heap, std::greater{});

  std::optional<LayerPlan> best;
  double best_score = HUGE_VAL;
  // Direct work is rare, and its traffic is what the least cost knows worst.
  const int64_t patience = work.direct ? std::ssize(heap) : tuning::kMappingPatience;
  for (int64_t misses = 0; !heap.empty(); heap.pop_back()) {
    std::ranges::pop_heap(heap, std::greater{});
    const auto [least, mapping] = heap.back();
    if (least >= best_score || (best && misses++ == patience)) break;
    const auto blocking = ConvBlocker(*mapping, work, estimator).written(residency);
    if (!blocking || estimator.score(blocking->cost) >= best_score) continue;
    best = {*mapping, *blocking};
    misses = 0;
    best_score = estimator.score(blocking->cost);
  }
  return best;
}

}  // namespace cimc::inline backend
