#include "backend/emit/weight_table.h"

#include <tbb/parallel_for_each.h>

namespace cimc::inline backend {

const std::vector<SubWeights>& WeightTable::sub_operators(Program& program, int64_t index,
                                                          const Layer& layer,
                                                          const ConvShape& shape,
                                                          const Mapping& mapping, Range outputs) {
  std::vector<SubWeights>& subs = slices_[{index, outputs}];
  if (!subs.empty()) return subs;
  for (const KernelSlice& slice : kernel_slices(shape, mapping, outputs)) {
    const Tile& tile = slice.tile;
    compacts_.push_back({&layer, shape, slice, program.weight_bytes});
    for (const auto& [rectangle, writes] : cuts(tile, program.target)) {
      subs.push_back(
          {std::ssize(program.sub_operators), rectangle, slice, program.weight_bytes, writes});
      program.sub_operators.push_back({.layer = index,
                                       .tile = tile,
                                       .rows = rectangle.rows,
                                       .cols = rectangle.cols,
                                       .in_channel = slice.inputs.begin});
    }
    program.weight_bytes += tile.compact_bytes();
  }
  return subs;
}

const std::vector<WeightTable::Cut>& WeightTable::cuts(const Tile& tile, const Target& target) {
  const auto [entry, is_new] = cuts_.try_emplace(tile);
  if (!is_new) return entry->second;
  for (const Rectangle& rectangle : cut_matrix(tile, target.array)) {
    entry->second.push_back({rectangle, target.array.rewritable
                                            ? write_parts(tile, rectangle, target)
                                            : std::vector<WritePart>{}});
  }
  return entry->second;
}

void WeightTable::pack(Program& program) const {
  program.weights.resize(program.weight_bytes);
  tbb::parallel_for_each(compacts_, [&](const Compact& compact) {
    const Layer& layer = *compact.layer;
    pack_compact(
        compact.slice, compact.shape, std::get<Conv>(layer.op).codes, layer.epilogue.bias,
        std::span(program.weights).subspan(compact.offset, compact.slice.tile.compact_bytes()));
  });
}

}  // namespace cimc::inline backend
