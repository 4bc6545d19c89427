#pragma once

// Turns an array's contents into the weights of an ideal kernel.
//
// In a sweep, each output meets each of its tile's columns for that phase exactly once. A cell thus
// links an output to the input at a fixed distance from its first tap, and a Mac is a convolution
// whose weights depend on the output's phase. Cells that hold zero drop out of it.

#include <cstdint>
#include <variant>
#include <vector>

#include "machine/format/program.h"
#include "runtime/exec/array_contents.h"
#include "runtime/kernels/array_kernels.h"
#include "runtime/kernels/panels.h"

namespace cimc::inline runtime {

/// What a row of a sub-operator is driven at, beyond its input's code: minus the input's zero
/// point, or the level of a bias row.
std::vector<int32_t> row_offsets(const SubOperator& sub, const Program& program);

/// Whether the contents of a tile become DiagonalWeights.
bool is_diagonal(const Tile& tile);

/// The inputs from an output's first tap to its last.
constexpr int64_t window_span(const TileAxis& axis) {
  return (axis.kernel - 1) * axis.dilation + 1;
}

using PackedWeights = std::variant<DenseWeights, DiagonalWeights>;

PackedWeights pack(const ArrayContents& contents, const Program& program, WeightPool& pool);

}  // namespace cimc::inline runtime
