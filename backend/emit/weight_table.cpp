#include "backend/emit/weight_table.h"

#include <tbb/parallel_for_each.h>

namespace cimc::inline backend {

const std::vector<OutputSlice>& WeightTable::slices(Program& program, int64_t index,
                                                    const Layer& layer, const Mapping& mapping,
                                                    Range channels) {
  std::vector<OutputSlice>& all = slices_[{index, channels}];
  if (!all.empty()) return all;
  for (const Range outputs : output_slices(mapping, channels)) {
    OutputSlice& out = all.emplace_back(outputs, Range{program.weight_bytes, 0});
    for (const KernelSlice& slice : kernel_slices(mapping, outputs)) {
      const int64_t first = std::ssize(out.subs);
      compacts_.push_back({index, &layer, &mapping.shape, slice, program.weight_bytes});
      for (const auto& [rectangle, writes] : cuts(slice.tile, *target_)) {
        out.subs.push_back(
            {std::ssize(program.sub_operators), rectangle, slice, program.weight_bytes, writes});
        program.sub_operators.push_back({.layer = index,
                                         .tile = slice.tile,
                                         .rows = rectangle.rows,
                                         .cols = rectangle.cols,
                                         .in_channel = slice.inputs.begin});
      }
      out.inputs.push_back({first, std::ssize(out.subs)});
      out.bytes.end = program.weight_bytes += slice.tile.compact_bytes();
    }
  }
  return all;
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

void WeightTable::pack(Program& program, std::span<const std::span<const int8_t>> codes) const {
  program.weights.resize(program.weight_bytes);
  tbb::parallel_for_each(compacts_, [&](const Compact& compact) {
    pack_compact(
        compact.slice, *compact.shape, codes[compact.index], compact.layer->epilogue.bias,
        std::span(program.weights).subspan(compact.offset, compact.slice.tile.compact_bytes()));
  });
}

}  // namespace cimc::inline backend
