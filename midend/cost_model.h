#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>

namespace cimc::inline midend {

/// The size of a piece of a layer's output.
struct Work {
  int64_t images = 1, rows = 1, cols = 1, channels = 1;
  bool direct = false;  // What is in DRAM passes through the SRAM one core's block at a time.

  auto operator<=>(const Work&) const = default;
};

/// What the cores spend on a piece once its features are in the SRAM.
struct PieceCost {
  double cycles = 0;
  double fixed_cycles = 0;  // The part of `cycles` that a smaller piece would pay as well.
  double energy = 0;        // In picojoules, without DRAM.
  int64_t activations = 0;
  int64_t sram_bytes = 0;     // On its port.
  int64_t weight_bytes = 0;   // Each byte once. Weights that stay on the chip do not count.
  int64_t loaded_bytes = 0;   // What crosses DRAM if the weight buffer holds none of it yet.
  int64_t weight_window = 0;  // What the weight buffer must hold at once to load no more than that.
  int64_t scratch_bytes = 0;  // Of the SRAM, for partial sums and direct transfers.
  int64_t direct_bytes = 0;   // In DRAM bursts.
  int64_t instructions = 0;   // That run.
  int64_t code_bytes = 0, table_bytes = 0;  // Of the program.
  /// On the arrays, how long its vector units could work for the piece before while it starts. Off
  /// them, how long they work once its last blocks have been fed.
  double overlap_cycles = 0;
  int64_t local_bytes = 0;  // Of one block.
};

/// A core that a layer is bound to, and its part of the time that the layer's busiest core takes.
struct CoreLoad {
  int64_t core = 0;
  double share = 1;
};

/// How the middle end prices its choices. The back end implements it, for one graph.
class CostModel {
 public:
  /// A layer's output is best cut at multiples of these.
  struct Grain {
    int64_t rows = 1, channels = 1;
  };

  virtual ~CostModel() = default;

  /// Nothing if direct work does not fit the SRAM. Throws if a core cannot run the layer at all.
  virtual const std::optional<PieceCost>& cost(int64_t layer, const Work& work) = 0;

  virtual Grain grain(int64_t layer) const = 0;

  /// Empty if the layer may use every core.
  virtual std::span<const CoreLoad> cores(int64_t layer) const = 0;
};

}  // namespace cimc::inline midend
