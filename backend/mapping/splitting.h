#pragma once

// Cuts a mapped convolution into sub-operators that one activation can cover.

#include <cstdint>
#include <span>
#include <vector>

#include "backend/mapping/mapping.h"

namespace cimc::inline backend {

/// The slices of the output `channels`. Their results are joined.
std::vector<Range> output_slices(const Mapping& mapping, Range channels);

/// The part of a kernel that links a slice of inputs to a slice of outputs.
struct KernelSlice {
  Tile tile;
  Range inputs, outputs;         // Channels of the layer.
  int64_t tap_y = 0, tap_x = 0;  // Along an axis that runs by tap.
};

/// The input slices of one output slice. Their results are added, and the last has the bias.
std::vector<KernelSlice> kernel_slices(const Mapping& mapping, Range outputs);

struct Rectangle {
  Range rows, cols;
  bool operator==(const Rectangle&) const = default;
};

/// The tile's matrix cut by rows, columns or both, without the parts that are all zero. The bias
/// rows stay together, in one rectangle of each column.
std::vector<Rectangle> cut_matrix(const Tile& tile, const Target::Array& array);

/// Rows of a rectangle that one instruction writes.
struct WritePart {
  Range rows;
  Range loaded;  // The bytes of the compact form that the weight buffer holds for it,
  Range needed;  // and those from the first that it needs to the last.
};

std::vector<WritePart> write_parts(const Tile& tile, Rectangle rectangle, const Target& target);

/// A bias as cells that are driven at 1, 255, 255..., and the remainder for the vector unit.
struct BiasCells {
  std::vector<int8_t> cells;
  int32_t remainder = 0;
};
BiasCells split_bias(int32_t bias, int64_t rows);

/// Writes the slice's compact form. `codes` is [output][input / groups][y][x].
void pack_compact(const KernelSlice& slice, const ConvShape& shape, std::span<const int8_t> codes,
                  std::span<const int32_t> bias, std::span<int8_t> compact);

}  // namespace cimc::inline backend
