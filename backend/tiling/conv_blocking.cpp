#include "backend/tiling/conv_blocking.h"

#include <algorithm>
#include <vector>

namespace cimc::inline backend {
namespace {

/// The tiles along an axis, over all its blocks. Under scattering each block starts afresh.
int64_t total_tiles(const TileAxis& axis, const AxisCut& cut) {
  if (cut.count == 1) return axis.sweep(cut.size);
  const Range last = cut.block(cut.count - 1);
  return last.begin / axis.advance + (cut.count - 1) * ceil_div(axis.behind, axis.advance) +
         axis.sweep(last.size());
}

/// The inputs along an axis, over all its blocks.
int64_t total_inputs(const ConvAxis& axis, const AxisCut& cut) {
  return axis.reach(cut.size) + (cut.count - 1) * (axis.window.span() - axis.window.stride);
}

/// Prices the ways to cut one piece under one mapping. An item is one block of one output slice.
class ConvBlocker {
 public:
  ConvBlocker(const ConvShape& shape, const Mapping& mapping, const Work& work,
              const Target& target, const Preference& preference, std::optional<Spread> spread)
      : shape_(shape),
        mapping_(mapping),
        tile_(mapping.tile),
        work_(work),
        target_(target),
        preference_(preference),
        spread_(spread),
        slices_(mapping.out_slices(shape)),
        lanes_(spread ? spread->lanes(mapping) : 1) {}

  std::optional<Blocking> run() {
    search(true);
    if (!best_ || (best_->rows.count * best_->cols.count > 1 && is_cramped(*best_))) search(false);
    return best_;
  }

 private:
  /// Few tiles in a block make giving up the overlap worth a look.
  bool is_cramped(const Blocking& blocking) const {
    return tile_.y.sweep(blocking.rows.largest()) * tile_.x.sweep(blocking.cols.largest()) < 8;
  }

  int64_t partial_budget() const { return target_.sram.bytes() / 8; }

  void search(bool overlapped) {
    BlockLimits limits = block_limits(target_, work_, overlapped);
    if (lanes_ > 1) limits.sums = std::min(limits.sums, partial_budget() / (4 * (lanes_ - 1)));
    const int64_t row_tiles = ceil_div(work_.rows, tile_.y.advance);
    const int64_t col_tiles = ceil_div(work_.cols, tile_.x.advance);
    const int64_t workers = spread_ ? spread_->copies : target_.cores.count;

    int64_t tries = 0;
    for (int64_t count = 1; tries < 5; count = std::min(count + 1 + count / 4, col_tiles)) {
      const AxisCut cols{work_.cols, count, tile_.x.advance};
      if (const int64_t tiles = most_row_tiles(cols.largest(), limits); tiles > 0) {
        const int64_t fewest = ceil_div(row_tiles, tiles);
        const int64_t others = count * work_.images * (spread_ ? 1 : slices_);
        const int64_t even = std::min(round_up(fewest * others, workers) / others, row_tiles);
        const int64_t finer = std::min(round_up((even + 1) * others, workers) / others, row_tiles);
        consider({work_.rows, fewest, tile_.y.advance}, cols, limits);
        if (even > fewest) consider({work_.rows, even, tile_.y.advance}, cols, limits);
        if (finer > even) consider({work_.rows, finer, tile_.y.advance}, cols, limits);
        // While there are cores without a block, narrower blocks still pay.
        if (row_tiles * others >= workers || count >= workers) ++tries;
      }
      if (count == col_tiles) break;
    }
  }

  /// How many tiles high a block of `cols` columns can be.
  int64_t most_row_tiles(int64_t cols, const BlockLimits& limits) const {
    const int64_t in_row = shape_.x.reach(cols) * tile_.pixel_inputs();
    const int64_t sum_row = cols * tile_.pixel_outputs(),
                  operand_row = sum_row * shape_.operand_bytes;
    if (work_.rows * sum_row <= limits.sums &&
        shape_.y.reach(work_.rows) * in_row + work_.rows * operand_row <= limits.local) {
      return ceil_div(work_.rows, tile_.y.advance);
    }
    const Window& window = shape_.y.window;
    int64_t rows = (limits.local - (window.span() - window.stride) * in_row) /
                   (window.stride * in_row + operand_row);
    if (const int64_t spare = limits.local - shape_.y.inputs * in_row; spare >= 0) {
      rows = std::max(rows, operand_row > 0 ? spare / operand_row : work_.rows);
    }
    return std::min(rows, limits.sums / sum_row) / tile_.y.advance;
  }

  void consider(AxisCut rows, AxisCut cols, const BlockLimits& limits) {
    Blocking blocking{.rows = rows, .cols = cols};
    const Events events = count_events(blocking);
    blocking.cost.activations = events.activations;
    blocking.cost.energy = energy(events, 0, target_).total();
    if (spread_) {
      time_resident(blocking, events, limits);
    } else {
      time_rewritten(blocking, events, limits);
    }
    if (work_.direct) add_direct(blocking);
    blocking.cost.scratch_bytes = blocking.partial_bytes + blocking.staging_bytes;
    const double score = preference_(blocking.cost);
    if (!best_ || score < best_score_) best_ = blocking, best_score_ = score;
  }

  int64_t blocks(const Blocking& b) const { return work_.images * b.rows.count * b.cols.count; }
  int64_t outputs() const { return work_.images * work_.rows * work_.cols * work_.channels; }
  int64_t fed_pixels(const Blocking& b) const {
    return work_.images * total_inputs(shape_.y, b.rows) * total_inputs(shape_.x, b.cols);
  }

  /// All but the array writes.
  Events count_events(const Blocking& b) const {
    const int64_t tiles =
        work_.images * slices_ * total_tiles(tile_.y, b.rows) * total_tiles(tile_.x, b.cols);
    const int64_t refeeds = std::max<int64_t>(lanes_ / mapping_.in_slices, 1);
    const int64_t fed = fed_pixels(b) * slices_ * tile_.groups * shape_.in_channels * refeeds +
                        outputs() * shape_.operand_bytes;
    const int64_t sums = mapping_.sub_operators * std::min(tile_.cols(), target_.array.block_cols);
    return {
        .activations = tiles * mapping_.sub_operators,
        .cells = tiles * mapping_.cells,
        .vector_ops = outputs() * (2 * lanes_ - 1),
        .local_bytes = fed + tiles * (mapping_.written_rows + 8 * sums) + 4 * outputs() * lanes_,
        .sram_bytes = fed + outputs() * (shape_.output_bytes + 8 * (lanes_ - 1))};
  }

  /// The cycles of one item, of mean and of the largest size, and what the first and last add.
  struct ItemTimes {
    double mean = 0, largest = 0, ends = 0;
  };

  ItemTimes item_times(const Blocking& b, const Events& events, int64_t busy,
                       const BlockLimits& limits) const {
    constexpr double kPerInstruction = 2;  // Also keeps blocks, and so the code, from getting tiny.
    const int64_t items = blocks(b) * slices_;
    const int64_t subs =
        spread_ ? std::min(spread_->lane_size, mapping_.sub_operators) : mapping_.sub_operators;
    const double tiles = ratio(events.activations, items * mapping_.sub_operators);
    const double array =
        static_cast<double>(subs) *
        (tiles * static_cast<double>(target_.array.activation_cycles) + kPerInstruction);
    const double vector = ratio(outputs() * lanes_, items * target_.cores.vector_lanes);
    const double port =
        ratio(events.sram_bytes * busy, items * lanes_ * target_.sram.bytes_per_cycle);
    const double first_feed = ratio(fed_pixels(b) * tile_.pixel_inputs() * busy,
                                    blocks(b) * target_.sram.bytes_per_cycle);
    const double mean =
        limits.overlapped ? std::max({array, vector, port}) : array + std::max(vector, port);
    const auto most_tiles =
        static_cast<double>(tile_.y.sweep(b.rows.largest()) * tile_.x.sweep(b.cols.largest()));
    return {mean, mean * most_tiles / tiles, first_feed + vector};
  }

  void time_resident(Blocking& b, const Events& events, const BlockLimits& limits) const {
    const int64_t copies = std::min(spread_->copies, blocks(b)), lanes = copies * slices_ * lanes_;
    const ItemTimes item = item_times(b, events, std::min(lanes, target_.cores.count), limits);
    const auto rounds =
        static_cast<double>(ceil_div(blocks(b), copies) * ceil_div(lanes, target_.cores.count));
    b.cost.fixed_cycles = item.ends;
    b.cost.cycles = (rounds - 1) * item.mean + item.largest + item.ends;
    const int64_t each =
        4 * (lanes_ - 1) * b.rows.largest() * b.cols.largest() * tile_.pixel_outputs();
    b.partial_bytes = std::min(each * slices_ * std::min(blocks(b), 2 * copies), partial_budget());
  }

  /// More slices in flight mean that fewer cores write the same weights.
  int64_t slices_in_flight(int64_t block_count) const {
    const int64_t cores = target_.cores.count, capacity = target_.weight_buffer.bytes();
    for (int64_t count = std::min(cores, slices_); count > 1; --count) {
      const int64_t held =
          is_rewritten(block_count, count) ? 2 * mapping_.bytes : mapping_.chunk_bytes;
      if (cores % count == 0 && count * held + mapping_.chunk_bytes <= capacity) return count;
    }
    return 1;
  }

  /// Whether a core writes a slice anew for each block, out of the weight buffer.
  bool is_rewritten(int64_t block_count, int64_t in_flight) const {
    return mapping_.sub_operators > target_.cores.arrays &&
           block_count * in_flight > target_.cores.count;
  }

  void time_rewritten(Blocking& b, const Events& events, const BlockLimits& limits) const {
    const int64_t cores = target_.cores.count, arrays = target_.cores.arrays,
                  subs = mapping_.sub_operators;
    const int64_t capacity = target_.weight_buffer.bytes();
    const int64_t count = blocks(b), items = count * slices_;
    const int64_t in_flight = b.slices_in_flight = slices_in_flight(count);
    const int64_t fed_slices =
        subs <= arrays ? slices_ : std::max(in_flight, capacity / mapping_.bytes);
    const int64_t busy = std::min({cores, items, count * fed_slices});
    const int64_t writes = slices_ * (subs <= arrays ? std::min(count, cores / in_flight) : count);

    const ItemTimes item = item_times(b, events, busy, limits);
    const double write =
        std::max(static_cast<double>(mapping_.written_rows * target_.array.write_cycles_per_row),
                 ratio(mapping_.weight_cells * busy, target_.weight_buffer.bytes_per_cycle));
    const auto rounds = static_cast<double>(ceil_div(items, busy));
    const auto write_rounds = static_cast<double>(ceil_div(writes, busy));
    const double compute = (rounds - 1) * item.mean + item.largest;
    PieceCost& cost = b.cost;
    // The more rounds, the more the first and last overlap with the neighbouring pieces.
    cost.fixed_cycles = item.ends * std::min(1.0, 4 / (rounds * rounds));
    cost.cycles = cost.fixed_cycles +
                  (2 * subs <= arrays ? std::max(compute, write_rounds * write)
                   : arrays == 1      ? compute + write_rounds * write
                                      : compute + write_rounds * std::max(write - item.mean, 0.0));
    const Events writing{.cell_writes = writes * mapping_.cells,
                         .weight_buffer_bytes = writes * mapping_.weight_cells};
    cost.energy += energy(writing, 0, target_).total();

    cost.weight_bytes = shape_.weights() + shape_.bias_rows * work_.channels;
    cost.loaded_bytes = cost.weight_bytes + slices_ * (mapping_.loaded_bytes - mapping_.bytes);
    cost.weight_window = std::min((in_flight + 1) * mapping_.chunk_bytes, cost.weight_bytes);
    if (!is_rewritten(count, in_flight)) return;
    const int64_t held = in_flight * mapping_.bytes;
    cost.weight_window = held + mapping_.chunk_bytes;
    if (cost.weight_window > capacity) {
      cost.loaded_bytes *= ceil_div(count * in_flight, cores);
      cost.weight_window = 2 * mapping_.chunk_bytes;
    } else if (2 * held > capacity) {  // The next slices cannot all arrive ahead of time.
      const double late = ratio(2 * held - capacity, target_.dram.bytes_per_cycle) - 2 * item.mean;
      cost.cycles += std::max(late, 0.0) * static_cast<double>(ceil_div(slices_, in_flight) - 1);
    }
  }

  void add_direct(Blocking& b) const {
    const int64_t burst = target_.dram.burst_bytes;
    const int64_t written = outputs() / work_.channels * slices_ *
                            round_up(tile_.pixel_outputs() * shape_.output_bytes, burst);
    b.cost.direct_input_bytes =
        fed_pixels(b) * slices_ * mapping_.in_slices * round_up(tile_.pixel_inputs(), burst) +
        written * shape_.operand_bytes;
    b.cost.direct_output_bytes = written;
    b.staging_bytes = staging_bytes(target_);
  }

  const ConvShape& shape_;
  const Mapping& mapping_;
  const Tile& tile_;
  const Work& work_;
  const Target& target_;
  const Preference& preference_;
  std::optional<Spread> spread_;
  int64_t slices_, lanes_;
  std::optional<Blocking> best_;
  double best_score_ = 0;
};

/// What the mapping costs with one block, perfect overlap and each sub-operator written once.
PieceCost least_cost(const ConvShape& shape, const Mapping& mapping, const Work& work,
                     const Target& target) {
  const int64_t slices = mapping.out_slices(shape);
  const int64_t tiles =
      slices * work.images * mapping.tile.y.sweep(work.rows) * mapping.tile.x.sweep(work.cols);
  const int64_t activations = tiles * mapping.sub_operators;
  const double cores =
      ratio(std::max(activations * target.array.activation_cycles,
                     slices * mapping.written_rows * target.array.write_cycles_per_row),
            target.cores.count);
  const Events events{.cells = tiles * mapping.cells,
                      .local_bytes = tiles * mapping.written_rows,
                      .weight_buffer_bytes = slices * mapping.weight_cells};
  return {.cycles = std::max(
              cores, ratio(slices * mapping.weight_cells, target.weight_buffer.bytes_per_cycle)),
          .energy = energy(events, 0, target).total(),
          .activations = activations,
          .loaded_bytes = shape.weights()};
}

}  // namespace

std::optional<Blocking> block_conv(const ConvShape& shape, const Mapping& mapping, const Work& work,
                                   const Target& target, const Preference& preference,
                                   std::optional<Spread> spread) {
  return ConvBlocker(shape, mapping, work, target, preference, spread).run();
}

std::optional<ConvPlan> choose_mapping(const ConvShape& shape, std::span<const Mapping> candidates,
                                       const Work& work, const Target& target,
                                       const Preference& preference) {
  constexpr int64_t kMostPriced = 48;
  std::vector<std::pair<double, const Mapping*>> heap;
  heap.reserve(candidates.size());
  for (const Mapping& mapping : candidates) {
    heap.emplace_back(preference(least_cost(shape, mapping, work, target)), &mapping);
  }
  std::ranges::make_heap(heap, std::greater{});

  std::optional<ConvPlan> best;
  for (int64_t priced = 0; !heap.empty(); heap.pop_back(), ++priced) {
    std::ranges::pop_heap(heap, std::greater{});
    const auto [least, mapping] = heap.back();
    if (best && (priced >= kMostPriced || least >= preference(best->blocking.cost))) break;
    const auto blocking = block_conv(shape, *mapping, work, target, preference);
    if (blocking && (!best || preference(blocking->cost) < preference(best->blocking.cost))) {
      best = {*mapping, *blocking};
    }
  }
  return best;
}

}  // namespace cimc::inline backend
