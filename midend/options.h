#pragma once

#include <cstdint>

namespace cimc::inline midend {

enum class ScheduleKind : uint8_t { kAuto, kThreshold, kLayerwise };
enum class MappingKind : uint8_t { kAuto, kIm2col, kSdk, kBlock };
enum class Objective : uint8_t { kLatency, kEnergy, kTraffic, kActivations, kEdp };

struct PlanOptions {
  ScheduleKind schedule = ScheduleKind::kAuto;
  int64_t size_threshold = 128 * 1024;   // `threshold` streams a layer with this many input bytes
  int64_t weight_threshold = 64 * 1024;  // and fewer weights than this.
  MappingKind mapping = MappingKind::kAuto;
  Objective objective = Objective::kLatency;
  int64_t batch = 1;
  bool steady = false;  // Weights and code that fit on the chip stay there between runs.
};

}  // namespace cimc::inline midend
