#pragma once

#include <cstdint>
#include <vector>

#include "runtime/analog/array.h"
#include "runtime/simulator.h"

namespace cimc::inline runtime {

/// The inputs of a Mac, padded as far as its tiles reach, and the size of its block of outputs.
struct AnalogSweep {
  const uint8_t* inputs = nullptr;
  int64_t pitch = 0, rows = 0, cols = 0;
};

/// Runs Macs on analog arrays, activation by activation, since each has its own noise and its own
/// conversions. Holds one thread's scratch space.
class AnalogUnit {
 public:
  using Observer = decltype(SimulatorOptions::observe_columns);
  explicit AnalogUnit(Observer observer) : observer_(std::move(observer)) {}

  void run(const AnalogArray& array, const AnalogSweep& sweep, uint64_t noise,
           int32_t* accumulators);

 private:
  void gather(const AnalogArray& array, const AnalogSweep& sweep, Range tile_rows);
  void activate(const AnalogArray& array, int64_t activations, uint64_t noise);
  void scatter(const SubOperator& sub, const AnalogSweep& sweep, Range tile_rows,
               int32_t* accumulators) const;
  void observe(const AnalogArray& array, const AnalogArray::Slice& slice,
               const ColumnSums& columns);

  Observer observer_;
  std::vector<uint8_t> codes_;  // Each of these has a row for each activation.
  std::vector<int16_t> levels_, squares_;
  std::vector<int32_t> sums_, variances_, results_;
  std::vector<float> observed_;
};

}  // namespace cimc::inline runtime
