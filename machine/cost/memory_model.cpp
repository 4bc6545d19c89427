#include "machine/cost/memory_model.h"

#include <cmath>

#include "machine/cost/array_model.h"
#include "machine/cost/technology.h"

namespace cimc::inline machine {
namespace {

// From CACTI 7 at 32 nm, for 4 KiB to 4 MiB.
constexpr double kMm2PerKib = 1.7 / 1024;
constexpr double kKibPerPortByte = 0.056;  // The area of sense amplifiers and drivers.
constexpr double kPjPerRootKib = 0.1;

MemoryCost modelled_cost(MemoryShape shape, const Technology& technology) {
  const Scaling scale = scaling(technology, ArrayConstants{}.exponents());
  const double size = shape.kib + shape.port_bytes * kKibPerPortByte;
  return {.byte_pj = kPjPerRootKib * std::sqrt(size) * scale.energy,  // Wires grow with the side.
          .area_mm2 = size * kMm2PerKib * scale.area,
          .leakage_mw = size * kMm2PerKib * kLeakageMwPerMm2 * scale.leakage};
}

}  // namespace

MemoryCost memory_cost(MemoryShape shape, const Technology& technology,
                       const std::optional<MeasuredMemory>& measured) {
  const MemoryCost cost = modelled_cost(shape, technology);
  if (!measured) return cost;
  const MemoryCost modelled = modelled_cost(
      {static_cast<double>(measured->kib), static_cast<double>(measured->bytes_per_cycle)},
      measured->technology);
  return {.byte_pj = cost.byte_pj * correction(measured->byte_pj, modelled.byte_pj),
          .area_mm2 = cost.area_mm2 * correction(measured->area_mm2, modelled.area_mm2),
          .leakage_mw = cost.leakage_mw * correction(measured->leakage_mw, modelled.leakage_mw)};
}

}  // namespace cimc::inline machine
