#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "machine/format/program.h"
#include "support/tensor.h"

namespace cimc::inline runtime {

/// Switches for single effects of an analog target.
struct AnalogEffects {
  bool programming_error = true, read_noise = true, drift = true, stuck_cells = true;
  bool adc = true;  // Its resolution and its clipping.

  static constexpr AnalogEffects none() { return {false, false, false, false, false}; }
};

/// What the shared memories hold just before a segment runs, or just after.
struct MemoryImages {
  int64_t segment = 0;
  bool after = false;
  std::span<const uint8_t> dram, sram;
};

struct SimulatorOptions {
  bool ideal = false;  // Turns off the target's analog effects.
  uint64_t seed = 0;   // Picks the chip, and its read noise.
  double age_seconds = 0;
  std::vector<int64_t> watched_layers;  // Whose outputs are kept in `SampleResult::layers`.

  AnalogEffects effects;
  std::optional<int64_t> analog_layer;  // If set, all other layers are ideal.
  std::optional<Analog> analog;         // Replaces the settings of an analog target.

  /// If set, it is shown the column sums that reach the ADCs of each sub-operator, in the unit of
  /// `adc_range`. It is called from many threads at once.
  std::function<void(int64_t sub, std::span<const float> sums)> observe_columns;

  /// If set, it is called for each run of the program, by the thread that runs it.
  std::function<void(const MemoryImages&)> observe_memories;

  /// A program that runs no more is decoded once, which takes about 300 bytes for each. A longer
  /// one is decoded again for each run.
  int64_t most_kept_instructions = 1 << 19;
};

struct SampleResult {
  Tensors outputs;
  std::vector<Tensor> layers;  // The codes of each watched layer, [images][rows][cols][channels].
};

/// Executes a verified program's instructions, on memories of their real sizes.
class Simulator {
 public:
  /// Prepares the weights, once for all samples. The program must outlive the simulator.
  Simulator(const Program& program, const SimulatorOptions& options);
  ~Simulator();

  /// Runs the samples in parallel, and hands the results to `sink` in order, one call at a time.
  void run(Samples& samples, const std::function<void(SampleResult)>& sink) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cimc::inline runtime
