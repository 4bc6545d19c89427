#pragma once

#include <optional>

#include "machine/target/target.h"

namespace cimc::inline machine {

struct MemoryShape {
  double kib = 0;
  double port_bytes = 0;  // That its banks deliver in one of their own cycles.
};

struct MemoryCost {
  double byte_pj = 0, area_mm2 = 0, leakage_mw = 0;
};

/// An on-chip SRAM. Each figure is scaled by what `measured` has over what the formulas give for
/// it.
MemoryCost memory_cost(MemoryShape shape, const Technology& technology,
                       const std::optional<MeasuredMemory>& measured);

}  // namespace cimc::inline machine
