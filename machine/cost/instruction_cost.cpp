#include "machine/cost/instruction_cost.h"

#include <algorithm>

namespace cimc::inline machine {
namespace {

constexpr int64_t kSumBytes = sizeof(int32_t);

double at_least_one(int64_t cycles) { return static_cast<double>(std::max<int64_t>(cycles, 1)); }

int64_t elements(const auto& block) { return block.rows * block.cols * block.channels; }

}  // namespace

TileWeights WriteWeights::operator()(const Write& write) {
  const SubOperator& sub = subs_[write.sub];
  const Range rows = Range{write.first, write.first + write.rows}.shifted(sub.rows.begin);
  std::optional<TileWeights>& whole = whole_[write.sub];
  if (rows == sub.rows && whole) return *whole;
  const auto [entry, is_new] = by_shape_.try_emplace({rows, sub.cols, sub.tile});
  if (is_new) entry->second = tile_weights(sub.tile, rows, sub.cols);
  if (rows == sub.rows) whole = entry->second;
  return entry->second;
}

InstructionCost CostRules::operator()(const Operation& operation) {
  return std::visit([&](const auto& op) { return cost(op); }, operation);
}

InstructionCost CostRules::through_dram(const Transfer& transfer, int64_t row, int64_t col,
                                        int64_t channel) const {
  int64_t run = 1;
  for (const auto& [count, stride] :
       {std::pair{transfer.channels, channel}, {transfer.cols, col}, {transfer.rows, row}}) {
    if (count > 1 && stride != run) break;
    run *= count;
  }
  const int64_t bytes = elements(transfer), burst = program_.target.dram.burst_bytes;
  return {
      .events = {.sram_bytes = bytes, .dram_feature_bytes = bytes / run * round_up(run, burst)}};
}

InstructionCost CostRules::cost(const Fetch& fetch) const {
  return through_dram(fetch, fetch.src_row, fetch.src_col, fetch.src_channel);
}

InstructionCost CostRules::cost(const Store& store) const {
  return through_dram(store, store.dst_row, store.dst_col, 1);
}

InstructionCost CostRules::cost(const Load& load) const {
  // One engine alone uses the fill port, so that port is a limit of the instruction's own.
  const Target& target = program_.target;
  const double fill =
      static_cast<double>(load.bytes) / static_cast<double>(target.weight_buffer.bytes_per_cycle);
  return {.cycles = std::max(fill, 1.0),
          .events = {.weight_buffer_bytes = load.bytes,
                     .dram_weight_bytes = round_up(load.bytes, target.dram.burst_bytes)}};
}

InstructionCost CostRules::cost(const Feed& feed) const {
  return {.events = {.local_bytes = elements(feed), .sram_bytes = elements(feed)}};
}

InstructionCost CostRules::cost(const Write& write) {
  const int64_t drained = weights_(write).cells;
  return {.cycles = at_least_one(write.rows * program_.target.array.write_cycles_per_row),
          .drain_bytes = drained,
          .events = {.cell_writes = write.rows * program_.sub_operators[write.sub].cols.size(),
                     .weight_buffer_bytes = drained}};
}

InstructionCost CostRules::cost(const Mac& mac) const {
  const SubOperator& sub = program_.sub_operators[mac.sub];
  const int64_t activations = sub.tile.y.sweep(mac.rows) * sub.tile.x.sweep(mac.cols);
  const int64_t gathered = intersect(sub.rows, {0, sub.tile.input_rows()}).size();
  const int64_t accumulated = 2 * kSumBytes * sub.cols.size();  // Each is read and written.
  return {.cycles = at_least_one(activations * program_.target.array.activation_cycles),
          .events = {.activations = activations,
                     .cells = activations * sub.rows.size() * sub.cols.size(),
                     .local_bytes = activations * (gathered + accumulated)}};
}

InstructionCost CostRules::finish(const Finish& finish, int64_t taps, int64_t tap_bytes) const {
  const Epilogue& epilogue = program_.layers[finish.layer].epilogue;
  const int64_t count = elements(finish), work = count * (taps + finish.partials);
  const int64_t operand = !finish.spill && epilogue.combine != Combine::kNone ? 1 : 0;
  const int64_t result = finish.spill ? kSumBytes : epilogue.bytes;
  return {.cycles = at_least_one(ceil_div(work, program_.target.cores.vector_lanes)),
          .events = {.vector_ops = work,
                     .local_bytes = count * (taps * tap_bytes + operand),
                     .sram_bytes = count * (result + finish.partials * kSumBytes)}};
}

InstructionCost CostRules::cost(const Drain& drain) const { return finish(drain, 1, kSumBytes); }

InstructionCost CostRules::cost(const Reduce& reduce) const {
  return finish(reduce, reduce.kernel_rows * reduce.kernel_cols, 1);
}

InstructionCost CostRules::cost(const Sample& sample) const {
  const auto& resample = std::get<Resample>(program_.layers[sample.layer].reduction);
  return finish(sample, resample.y.taps * resample.x.taps, 1);
}

}  // namespace cimc::inline machine
