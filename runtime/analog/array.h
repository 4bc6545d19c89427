#pragma once

// Programs the cells of an analog array, once for each chip.

#include <cstdint>
#include <vector>

#include "machine/format/program.h"
#include "runtime/analog/device.h"
#include "runtime/analog/kernels.h"
#include "runtime/exec/array_contents.h"
#include "runtime/kernels/array_kernels.h"
#include "runtime/kernels/panels.h"
#include "runtime/simulator.h"

namespace cimc::inline runtime {

/// The physical cells of a seat, and what they hold.
struct Site {
  int64_t core = 0, array = 0, row = 0, col = 0;
  int64_t contents = 0;

  auto operator<=>(const Site&) const = default;
};

/// The differential pairs of one sub-operator, as they turned out.
struct AnalogArray {
  /// Some bits of each weight's magnitude. The two matrices are in fixed point, with a scale for
  /// each column, and take the levels of the rows and their squares.
  struct Slice {
    DenseWeights conductances, read_variances;
    Converters converters;
    std::vector<float> to_range_units;  // For each column, from its fixed-point sum.
  };

  int64_t sub_index = 0;
  const SubOperator* sub = nullptr;
  int64_t input_bits = 8;
  std::vector<int16_t> row_offsets;  // Filled up to a multiple of the slack.
  std::vector<Slice> slices;
};

/// One chip, picked by a seed, at one age.
class AnalogChip {
 public:
  AnalogChip(const Program& program, const SimulatorOptions& options);

  /// Thread-safe.
  AnalogArray program_array(const ArrayContents& contents, const Site& site,
                            WeightPool& pool) const;

 private:
  struct Targets;
  struct Pairs;

  std::vector<Targets> slice_weights(const std::vector<int16_t>& cells, int64_t rows,
                                     int64_t cols) const;
  double range_without_data(const std::vector<Targets>& slices, int64_t bias_rows) const;
  Pairs program_pairs(const Targets& targets, const Site& site) const;
  AnalogArray::Slice pack_slice(const Targets& targets, const Pairs& pairs, double range,
                                WeightPool& pool) const;

  const Program& program_;
  Analog analog_;  // With the effects that are switched off at zero.
  Device device_;
  uint64_t seed_;
  bool has_adc_;
};

}  // namespace cimc::inline runtime
