#include "machine/cost/instruction_cost.h"

namespace cimc::inline machine {
namespace {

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

InstructionCost CostRules::cost(const Fetch& fetch) const {
  return fetch_cost(program_.target, fetch);
}

InstructionCost CostRules::cost(const Store& store) const {
  return store_cost(program_.target, store);
}

InstructionCost CostRules::cost(const Load& load) const {
  return load_cost(program_.target, load.bytes);
}

InstructionCost CostRules::cost(const Feed& feed) const {
  return feed_cost(program_.target, elements(feed));
}

InstructionCost CostRules::cost(const Write& write) {
  const int64_t cols = program_.sub_operators[write.sub].cols.size();
  return write_cost(program_.target, write.rows, cols, weights_(write).cells);
}

InstructionCost CostRules::cost(const Mac& mac) const {
  const SubOperator& sub = program_.sub_operators[mac.sub];
  return mac_cost(program_.target,
                  {.activations = sub.tile.y.sweep(mac.rows) * sub.tile.x.sweep(mac.cols),
                   .rows = sub.rows.size(),
                   .input_rows = intersect(sub.rows, {0, sub.tile.input_rows()}).size(),
                   .cols = sub.cols.size()});
}

InstructionCost CostRules::finish(const Finish& finish, int64_t taps, int64_t tap_bytes) const {
  const Epilogue& epilogue = program_.layers[finish.layer].epilogue;
  return vector_cost(program_.target,
                     {.results = elements(finish),
                      .taps = taps,
                      .tap_bytes = tap_bytes,
                      .partials = finish.partials,
                      .operand_bytes = !finish.spill && epilogue.combine != Combine::kNone ? 1 : 0,
                      .result_bytes = finish.spill ? kSumBytes : epilogue.bytes});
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
