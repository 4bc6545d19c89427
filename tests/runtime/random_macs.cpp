#include "runtime/random_macs.h"

namespace cimc::simulation {
namespace {

TileAxis random_axis(Dice& dice) {
  TileAxis axis{.kernel = dice.between(1, 3),
                .stride = dice.among({1, 1, 2, 3}),
                .dilation = dice.among({1, 1, 1, 2}),
                .advance = dice.between(1, 3)};
  const int64_t span = (axis.kernel - 1) * axis.dilation + 1;
  if (dice.one_in(3)) {  // It scatters.
    axis.inputs = axis.advance * axis.stride;
    axis.behind = (span - 1) / axis.stride;
  } else if (axis.advance == 1) {
    axis.inputs = axis.kernel;
    axis.gap = axis.dilation;
  } else {
    axis.inputs = (axis.advance - 1) * axis.stride + span;
  }
  return axis;
}

Tile random_tile(Dice& dice) {
  while (true) {
    Tile tile{.y = random_axis(dice), .x = random_axis(dice), .bias_rows = dice.among({0, 0, 3})};
    if (dice.one_in(3)) {
      tile.groups = dice.among({1, 3, 4, 8, 19});
    } else {
      tile.groups = dice.among({1, 1, 1, 2, 5});
      tile.in_channels = dice.among({1, 2, 3, 7, 16, 33});
      tile.out_channels = dice.among({1, 3, 8, 17, 40});
    }
    if (tile.rows() <= 256 && tile.cols() <= 128 && tile.pixel_inputs() <= 40) return tile;
  }
}

std::vector<Range> random_cuts(Dice& dice, int64_t size) {
  const int64_t cut = dice.one_in(2) ? size : dice.between(1, size);
  if (cut == size) return {{0, size}};
  return {{0, cut}, {cut, size}};
}

/// The weights reach the buffer in two Loads, from places that may lie apart, and the arrays in
/// one Write or two.
void write_weights(Dice& dice, Sequence& sequence, const std::vector<Seat>& seats) {
  constexpr int64_t kAddress = 37;
  const Program& program = sequence.program;
  int64_t gap = dice.between(0, 5);
  for (const Range part : random_cuts(dice, program.sub_operators[0].tile.compact_bytes())) {
    sequence.add(Unit::kLoad, Load{part.begin + gap, kAddress + part.begin, part.size()});
    gap = dice.among({gap, 0});
  }
  for (const Seat& seat : seats) {
    const SubOperator& sub = program.sub_operators[seat.sub];
    for (const Range rows : random_cuts(dice, sub.rows.size())) {
      const Range span = tile_weights(sub.tile, rows.shifted(sub.rows.begin), sub.cols).span;
      sequence.add(Unit::kWrite, Write{seat, kAddress + span.begin, rows.begin, rows.size()});
    }
  }
}

}  // namespace

Sequence random_macs(Dice& dice, const std::string& target, std::vector<std::string> settings) {
  settings.append_range(std::vector<std::string>{
      "cores.count=1", "cores.arrays=4", "cores.accumulators=16384", "cores.local_kib=16",
      "array.rows=260", "array.cols=130", "array.block_rows=256", "array.block_cols=128",
      "array.bias_rows=3", "sram.kib=128"});
  Sequence sequence(load_target(target, settings), kMacInputBytes);
  Program& program = sequence.program;

  const Tile tile = random_tile(dice);
  const int64_t channels = tile.pixel_inputs(), in_channel = dice.between(0, 2);
  const int64_t zero = dice.between(0, 255);
  program.layers = {{.input_zero = dice.one_in(2)
                                       ? dice.list<uint8_t>(in_channel + channels, 0, 255)
                                       : dice.list<uint8_t>(in_channel + channels, zero, zero)}};
  // Extreme weights would show a saturating product, and sparse ones the skipping of zeros.
  program.weights = dice.one_in(4) ? dice.list<int8_t>(tile.compact_bytes() + 5, -1, 0, 128)
                                   : dice.list<int8_t>(tile.compact_bytes() + 5, -128, 127);
  std::vector<Seat> seats;
  for (const Range rows : random_cuts(dice, tile.rows())) {
    for (const Range cols : random_cuts(dice, tile.cols())) {
      seats.push_back(
          {std::ssize(seats), std::ssize(seats), dice.between(0, 4), dice.between(0, 2)});
      program.sub_operators.push_back({0, tile, rows, cols, in_channel});
    }
  }

  Mac mac{{},
          dice.between(0, 9),
          dice.between(1, 12),
          dice.between(1, 12),
          dice.among({0, 0, 1, 2}),
          dice.among({0, 0, 1, 2}),
          dice.between(0, 9),
          dice.between(1, 6),
          dice.between(1, 7)};
  if (dice.one_in(8) && tile.cols() < 30) mac.rows = mac.cols = 17;
  for (int64_t block = 0; block < 2; ++block) {
    if (program.target.array.rewritable && (block == 0 || dice.one_in(2))) {
      write_weights(dice, sequence, seats);
    }
    sequence.add(Unit::kFeed, Feed{{.src = 100 * block,
                                    .dst = mac.src,
                                    .channels = mac.in_rows * mac.in_cols * channels}});
    for (const Seat& seat : seats) {
      static_cast<Seat&>(mac) = seat;
      sequence.add(Unit::kArray, mac);
      if (!program.target.array.rewritable && block == 0) program.preloads.push_back({0, seat, 5});
    }
  }
  const int64_t pixel = 4 * tile.pixel_outputs();
  sequence.add(Unit::kVector, Drain{{.rows = mac.rows,
                                     .cols = mac.cols,
                                     .channels = tile.pixel_outputs(),
                                     .spill = 1,
                                     .dst_row = mac.cols * pixel,
                                     .dst_col = pixel},
                                    mac.dst});
  sequence.finish({0, mac.rows * mac.cols * pixel});
  return sequence;
}

}  // namespace cimc::simulation
