#pragma once

// What a program costs, and why. All of it comes from the timing of the emitted code, and is for
// one run of the program: `batch` samples.

#include <cstdint>
#include <string>
#include <vector>

#include "machine/cost/cost.h"
#include "machine/format/program.h"
#include "runtime/timing/timing.h"
#include "support/arithmetic.h"
#include "support/noise.h"

namespace cimc::inline tools {

/// The cost of a layer, a group or the whole program.
struct Cost {
  int64_t start = 0;   // The first cycle of its work, a prefetch of weights aside.
  int64_t cycles = 0;  // Its share of the program's cycles. Shares add up to the whole.
  int64_t macs = 0;    // On the arrays.
  Events events;
  EnergyBreakdown energy_pj;

  /// `cycles`, or the work of its busiest resource if that is longer, as it is where weights are
  /// fetched during a neighbour's share. The figures below are relative to this.
  int64_t working_cycles = 0;
  int64_t bound_cycles = 0;  // What it needs under any plan.
  double utilisation = 0;    // MACs, over those that all cores could do in that time.
  std::string limit;         // The busiest resource: "arrays", "dram", "vector" and so on,
  double limit_busy = 0;     // and for what part of that time it works.

  /// Infinite where the bound is 0.
  double over_bound() const {
    return static_cast<double>(working_cycles) / static_cast<double>(bound_cycles);
  }
};

struct LayerStatistics : Cost {
  std::string name, kind, mapping;
  int64_t group = 0;
};

struct GroupStatistics : Cost {
  bool stream = false;
  Range layers;
  int64_t stripes = 1, strips = 1;
  int64_t estimated_cycles = 0;  // By the compiler's cost model.
};

struct MemoryUse {
  std::string name;
  int64_t peak_bytes = 0, capacity_bytes = 0;
};

struct Statistics : Cost {
  std::string model, target;
  bool analog = false;
  int64_t batch = 1;
  int64_t segments = 0;
  double host_ms = 0;
  bool host_ms_is_lower_bound = false;
  double latency_ms = 0, samples_per_second = 0, energy_uj = 0, power_mw = 0;  // With the host.
  AreaBreakdown area_mm2;
  int64_t code_bytes = 0;
  int64_t host_macs = 0;
  int64_t least_activations = 0, least_feature_bytes = 0, least_weight_bytes = 0;

  std::vector<MemoryUse> memories;
  std::vector<GroupStatistics> groups;
  std::vector<LayerStatistics> layers;
  std::vector<HostOp> host_ops;
  QuantizationReport quantization;  // Only after a compile with calibration data.
};

double peak_macs_per_cycle(const Target& target);

Statistics gather_statistics(const Program& program, const Timing& timing);

/// One object, as `--json` prints it.
std::string to_json(const Statistics& statistics);

/// The summary that `compile` prints; `with_layers` adds a line for each layer.
std::string to_summary(const Statistics& statistics, bool with_layers = false);

}  // namespace cimc::inline tools
