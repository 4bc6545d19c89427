#pragma once

#include <cstdint>
#include <vector>

#include "support/arithmetic.h"
#include "support/range.h"

namespace cimc::inline midend {

/// Which inputs the outputs along one axis read. Padding is left out of every answer.
class AxisMap {
 public:
  AxisMap(Window window, int64_t inputs, int64_t outputs);
  AxisMap(const Taps& taps, int64_t inputs);

  /// Every output reads the one input.
  static AxisMap broadcast(int64_t outputs) { return {{.stride = 0}, 1, outputs}; }

  /// The inputs that `out` reads: {0, 0} if there are none.
  Range inputs(Range out) const;

  /// The most inputs that any `count` adjacent outputs read.
  int64_t reach(int64_t count) const;

  /// How many outputs, from the first on, need only the first `inputs` inputs.
  int64_t ready(int64_t inputs) const;

  /// The first input that the outputs from `output` on still need.
  int64_t first_needed(int64_t output) const;

  /// The end of the inputs that the outputs before `output` need.
  int64_t needed_end(int64_t output) const;

 private:
  Window window_;
  int64_t inputs_ = 0, outputs_ = 0;

  // For taps, in place of the window. Flips and reflections make `spans_` go back and forth.
  std::vector<Range> spans_;
  std::vector<Range> envelope_;  // From the first input needed later to the last needed so far.
  int64_t widest_ = 0, longest_jump_ = 0;
};

}  // namespace cimc::inline midend
