#pragma once

// The products of an array's contents and a block of inputs. All sums are exact, modulo 2^32.

#include <cstdint>
#include <span>
#include <vector>

#include "support/range.h"

namespace cimc::inline runtime {

/// What one 32-bit lane of a dot product takes: two int16 from each side, or four uint8 inputs and
/// four int8 weights.
enum class Dot : uint8_t { kPairs, kQuads };

constexpr int64_t element_bytes(Dot dot) { return dot == Dot::kPairs ? 2 : 1; }
constexpr int64_t dot_depth(Dot dot) { return 4 / element_bytes(dot); }

/// Of the CPU that runs us: the faster form for bytes, and the 32-bit lanes of a vector.
Dot best_dot();
int64_t vector_lanes();

/// Contents as a convolution whose weights depend on the output pixel's place within a tile.
struct DenseWeights {
  /// Adjacent inputs and their weights, [steps][vectors][lanes][dot depth].
  struct Run {
    int32_t row = 0, offset = 0;  // From the window's first input; the offset is in bytes.
    int32_t steps = 0;
    const uint8_t* weights = nullptr;
  };
  /// One or two vectors of output channels.
  struct Panel {
    int32_t channel = 0, vectors = 0;
    int32_t first_run = 0, runs = 0;
    int32_t first_constant = 0;
    const uint8_t* next_weights = nullptr;  // Likely needed after this panel; only a hint.
  };
  /// The outputs whose row and column leave these remainders by the periods.
  struct Phase {
    int64_t row = 0, col = 0;
    Range panels;
  };

  Dot dot = Dot::kPairs;
  int64_t row_period = 1, col_period = 1;
  std::vector<Phase> phases;
  std::vector<Panel> panels;
  std::vector<Run> runs;
  std::vector<int32_t> constants;  // For each lane of a panel, what it adds whatever the inputs.
};

/// Contents that link each channel only to itself. Their vectors lie along a whole row of outputs,
/// [cols][channels], over which the weights repeat.
struct DiagonalWeights {
  struct Tap {
    int32_t row = 0, plane = 0, offset = 0;
  };
  struct Phase {
    std::vector<Tap> taps;
    /// [1 + taps][period + lanes]: the constants, then the weights of each tap.
    std::vector<int32_t> weights;
  };

  int64_t period = 1;
  std::vector<Phase> phases;  // By the remainder of the output's row.
};

/// Where the windows of a dense block of outputs lie among the inputs, in bytes.
struct Sweep {
  int64_t rows = 1, cols = 1, channels = 1;  // Of the outputs.
  int64_t pitch = 0;                         // From a row of inputs to the next.
  int64_t row_step = 0, col_step = 0;        // From a window to the next.
  int64_t plane = 0;  // Diagonal only: a row holds its columns by their remainder by the stride.
};

/// Add to `sums`, and may add zero to the slack behind them.
void multiply(const DenseWeights& weights, const Sweep& sweep, const uint8_t* inputs,
              int32_t* sums);
void multiply(const DiagonalWeights& weights, const Sweep& sweep, const uint8_t* inputs,
              int32_t* sums);

/// Makes inputs for Dot::kPairs. Writes into the slack.
void widen(const uint8_t* bytes, int64_t count, int16_t* words);

/// A rectangle of a row-major matrix of cells.
struct CellBlock {
  const int16_t* first = nullptr;
  int64_t pitch = 0, rows = 0, cols = 0;
};

/// Lays `cells` out as the weights of a run, filled up with zeros to whole steps and vectors.
void interleave(const CellBlock& cells, Dot dot, uint8_t* weights);

/// Adds each row of `cells` times its factor to `sums`, which holds whole vectors.
void add_rows(const CellBlock& cells, const int32_t* factors, int32_t* sums);

}  // namespace cimc::inline runtime
