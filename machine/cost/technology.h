#pragma once

// What follows from the node, the supply and the kind of cell. All constants of the cost formulas
// are stated at 28 nm and 0.9 V.

#include <cmath>
#include <string_view>

#include "machine/target/target.h"

namespace cimc::inline machine {

inline constexpr double kReferenceNm = 28, kReferenceVolts = 0.9;

/// Powers of the node's name. They are below 1, 2 and 1, as names have shrunk faster than wires.
struct NodeExponents {
  double energy = 0, area = 0, delay = 0;
};

/// What a circuit costs, over its cost at 28 nm and 0.9 V.
struct Scaling {
  double energy = 1, area = 1, delay = 1, leakage = 1;
};

inline Scaling scaling(const Technology& technology, const NodeExponents& exponents) {
  const double node = technology.node_nm / kReferenceNm;
  const double volts_squared = std::pow(technology.supply_v / kReferenceVolts, 2);
  return {.energy = std::pow(node, exponents.energy) * volts_squared,
          .area = std::pow(node, exponents.area),
          .delay = std::pow(node, exponents.delay) / volts_squared,
          .leakage = volts_squared};
}

/// The factor that takes a formula's figure to a measured one, which is 0 if there is none.
inline double correction(double measured, double modelled) {
  return measured > 0 ? measured / modelled : 1;
}

/// About 1.2 V at 130 nm, and 0.7 V at 7 nm.
inline double usual_supply_v(double node_nm) {
  return kReferenceVolts * std::pow(node_nm / kReferenceNm, 0.2);
}

/// The leakage of as many low-power transistors as fill a square millimetre at 28 nm. Assumed.
inline constexpr double kLeakageMwPerMm2 = 1;

struct CellKind {
  std::string_view name;
  bool resistive = false;  // It holds several bits as a conductance, and does not leak.
  double area = 1;         // Over the fitted area of an SRAM cell, or of a resistive one.
  double write_pj = 0;
};

/// SRAM's write is ZigZag's. The other writes, and eDRAM's area, are orders of magnitude.
inline constexpr CellKind kCellKinds[] = {
    {"sram", false, 1, 0.012}, {"edram", false, 0.5, 0.012}, {"rram", true, 1, 10},
    {"pcm", true, 1, 30},      {"mram", true, 1, 1},         {"flash", true, 1, 100},
};

}  // namespace cimc::inline machine
