#pragma once

// Which parts of the parameter table an instruction reads.

#include "machine/image/image.h"
#include "support/overloaded.h"

namespace cimc::inline machine {

/// Some words of the image, and how many reads they take: one each, or one for each lookup.
struct TableRead {
  Range words;
  int64_t reads = words.size();
};

/// The part of a list that a vector instruction's results need.
inline TableRead list_read(const LayerWords::List& list, const Finish& f) {
  const auto part = [&](int64_t first, int64_t count, int64_t step) {
    const Range words{first * list.bytes_each / kWordBytes,
                      ceil_div((first + (count - 1) * step + 1) * list.bytes_each, kWordBytes)};
    return TableRead{intersect(words.shifted(list.words.begin), list.words)};
  };
  switch (list.axis) {
    case ListAxis::kChannel:
      return f.spill ? TableRead{} : part(f.channel, f.channels, 1);
    case ListAxis::kLookup:
      return f.spill ? TableRead{} : TableRead{list.words, f.rows * f.cols * f.channels};
    case ListAxis::kRow:
      return part(f.top, f.rows, f.row_step);
    case ListAxis::kCol:
      return part(f.left, f.cols, f.col_step);
    case ListAxis::kWhole:
      break;
  }
  return {list.words};
}

/// Calls `visit(TableRead)` for each. The operation's indices must be valid.
template <class Visit>
void for_each_table_read(const Program& program, const ProgramImage& image,
                         const Operation& operation, Visit visit) {
  const auto read_sub = [&](const Seat& seat) {
    visit(TableRead{image.subs[seat.sub].entry});
    visit(TableRead{image.subs[seat.sub].tile});
  };
  const auto read_head = [&](int64_t layer) -> const LayerWords& {
    visit(TableRead{Range{layer, layer + 1}.shifted(image.layer_list)});
    visit(TableRead{image.layers[layer].head});
    return image.layers[layer];
  };
  const auto read_lists = [&](const Finish& finish) {
    // A Drain may finish a layer that resamples, and has no use for its taps.
    const bool skips_taps =
        !std::holds_alternative<Sample>(operation) &&
        std::holds_alternative<Resample>(program.layers[finish.layer].reduction);
    for (const LayerWords::List& list : read_head(finish.layer).lists) {
      const bool is_by_place = list.axis == ListAxis::kRow || list.axis == ListAxis::kCol;
      if (!is_by_place || !skips_taps) visit(list_read(list, finish));
    }
  };
  std::visit(Overloaded{[](const Transfer&) {}, [](const Load&) {},
                        [&](const Write& write) { read_sub(write); },
                        [&](const Mac& mac) {
                          read_sub(mac);
                          const int64_t layer = program.sub_operators[mac.sub].layer;
                          visit(TableRead{read_head(layer).input_zero});
                        },
                        read_lists},
             operation);
}

}  // namespace cimc::inline machine
