#include "machine/cost/derive.h"

#include <algorithm>
#include <cmath>

#include "machine/cost/array_model.h"
#include "machine/cost/memory_model.h"
#include "machine/cost/technology.h"

namespace cimc::inline machine {
namespace {

constexpr double kVectorOpPj = 0.27;   // PUMA's simulator.
constexpr double kWirePjPerMm = 0.3;   // For a byte. FlooNoC's hop at 12 nm, taken as 1 mm.
constexpr double kDramPjPerByte = 64;  // LPDDR4, in Accelergy's CACTI plug-in.

// Assumed.
constexpr double kLaneMm2 = 0.002;
constexpr double kWireMmPerByte = 0.0004;  // The width of eight wires, over several layers.
constexpr double kDramMm2PerGbPerS = 0.1;  // Pads and their drivers, which do not shrink.
constexpr double kFastestCycleNs = 0.8;    // Of a bank, a lane or a wire.
constexpr double kBankBytes = 32, kSumBytes = 4, kWordBytes = 4;

double real(int64_t count) { return static_cast<double>(count); }

int64_t cycles_for(double ns, const Target& target) {
  constexpr double kRoundingError = 1e-9, kBeyondAnyKey = 1e15;
  return std::llround(
      std::min(std::ceil(ns * target.clock_mhz / 1e3 - kRoundingError), kBeyondAnyKey));
}

/// How many banks, lanes or wires take turns to keep up with the clock.
double interleaving(const Target& target, const Scaling& scale) {
  return std::max(kFastestCycleNs * scale.delay * target.clock_mhz / 1e3, 1.0);
}

std::string usual_cell(const Target& target) {
  if (!target.analog) return "sram";
  if (target.analog->device == "pcm") return "pcm";
  if (target.analog->device == "sonos") return "flash";
  return target.array.rewritable ? "sram" : "rram";
}

void complete_technology(Target& target) {
  Technology& technology = target.technology;
  if (!target.gives("technology.supply_v"))
    technology.supply_v = usual_supply_v(technology.node_nm);
  if (!target.gives("technology.cell")) technology.cell = usual_cell(target);
  if (target.measured_array) {
    Macro& macro = target.measured_array->macro;
    if (macro.block_rows == 0) macro.block_rows = macro.rows;
    if (macro.block_cols == 0) macro.block_cols = macro.cols;
  }
}

void derive_dram(Target& target) {
  Target::Dram& dram = target.dram;
  if (target.gives("dram.gb_per_s")) {
    dram.bytes_per_cycle = dram.gb_per_s * 1e3 / target.clock_mhz;
  } else {
    dram.gb_per_s = dram.bytes_per_cycle * target.clock_mhz / 1e3;
  }
  if (target.gives("dram.latency_ns")) {
    dram.latency_cycles = cycles_for(dram.latency_ns, target);
  } else {
    dram.latency_ns = real(dram.latency_cycles) * 1e3 / target.clock_mhz;
  }
  if (!target.gives("energy_pj.dram_byte")) target.energy_pj.dram_byte = kDramPjPerByte;
  target.costs.dram_byte = target.energy_pj.dram_byte;
  target.costs.area_mm2.dram_interface = dram.gb_per_s * kDramMm2PerGbPerS;
}

// Each of the next three gives the leakage of its part of the chip, in milliwatts.

double derive_arrays(Target& target) {
  const ArrayCost cost = calibrated_array_cost(macro_of(target), target.measured_array);
  Target::Array& array = target.array;
  Target::Energy& pj = target.energy_pj;
  CostTable& costs = target.costs;
  if (target.gives("array.activation_cycles")) {
    costs.activation_ns = real(array.activation_cycles) * 1e3 / target.clock_mhz;
  } else {
    costs.activation_ns = cost.activation_ns;
    array.activation_cycles = std::max<int64_t>(cycles_for(cost.activation_ns, target), 1);
  }
  if (target.gives("energy_pj.cell")) {
    costs.array = {.cell = pj.cell};
  } else {
    const double rows = real(array.block_rows), cols = real(array.block_cols);
    costs.array = cost.pj;
    pj.cell = cost.pj.of_block(rows, cols) / (rows * cols);
  }
  if (!target.gives("energy_pj.cell_write")) pj.cell_write = cost.write_pj;
  costs.cell_write = pj.cell_write;

  const double arrays = real(target.cores.count * target.cores.arrays);
  costs.area_mm2.arrays = arrays * cost.array_mm2;
  costs.area_mm2.converters = arrays * cost.converters_mm2;
  return arrays * cost.leakage_mw;
}

double derive_vector_units(Target& target, const Scaling& scale) {
  const double turns = interleaving(target, scale);
  if (!target.gives("energy_pj.vector_op")) {
    target.energy_pj.vector_op = kVectorOpPj * std::sqrt(turns) * scale.energy;
  }
  target.costs.vector_op = target.energy_pj.vector_op;
  const double size = real(target.cores.count * target.cores.vector_lanes) * turns * kLaneMm2;
  target.costs.area_mm2.vector = size * scale.area;
  return size * kLeakageMwPerMm2 * scale.leakage;
}

double derive_memories(Target& target, const Scaling& scale) {
  double leakage_mw = 0;
  // Adds `count` memories to `area`, and gives the energy of a byte.
  const auto place = [&](double count, double kib, double port_bytes, double& area) {
    const MemoryCost cost = memory_cost({kib, port_bytes * interleaving(target, scale)},
                                        target.technology, target.measured_memory);
    area += count * cost.area_mm2;
    leakage_mw += count * cost.leakage_mw;
    return cost.byte_pj;
  };
  CostTable& costs = target.costs;
  AreaBreakdown& area = costs.area_mm2;
  const Target::Cores& core = target.cores;
  const Target::Memory &sram = target.sram, &weights = target.weight_buffer;
  const double cores = real(core.count);
  costs.sram_byte = place(1, real(sram.kib), real(sram.bytes_per_cycle), area.sram);
  costs.weight_buffer_byte =
      place(1, real(weights.kib), 2 * real(weights.bytes_per_cycle), area.weight_buffer);
  costs.control_byte = place(cores, real(core.control_kib), kWordBytes, area.control);

  // A local buffer feeds the array and the vector unit at their own pace.
  const double local_port = real(target.array.block_rows) / real(target.array.activation_cycles) +
                            real(core.vector_lanes);
  costs.local_byte = place(cores, real(core.local_kib), local_port, area.local);

  // Accumulators lie in small banks, each beside the columns that it serves.
  const double banks = std::ceil(real(target.array.block_cols) * kSumBytes / kBankBytes);
  const double bank_kib = real(core.accumulators) * kSumBytes / 1024 / banks;
  costs.accumulator_byte = place(cores * banks, bank_kib, kBankBytes, area.local);
  return leakage_mw;
}

/// Needs the area of all else: a byte travels half the chip's side on average.
void derive_wires(Target& target, const Scaling& scale) {
  CostTable& costs = target.costs;
  const double distance_mm = std::sqrt(costs.area_mm2.total()) / 2;
  const double bytes = real(target.sram.bytes_per_cycle + target.weight_buffer.bytes_per_cycle) *
                       interleaving(target, scale);
  costs.wire_byte = distance_mm * kWirePjPerMm * scale.energy;
  costs.area_mm2.wires = distance_mm * bytes * kWireMmPerByte * std::sqrt(scale.area);
}

/// The keys for memories are all-in figures, and two of them stand for two memories.
void settle_memory_keys(Target& target) {
  CostTable& costs = target.costs;
  Target::Energy& pj = target.energy_pj;
  if (target.gives("energy_pj.sram_byte")) {
    costs.sram_byte = costs.weight_buffer_byte = pj.sram_byte;
    costs.wire_byte = 0;
  }
  if (target.gives("energy_pj.local_byte")) {
    costs.local_byte = costs.accumulator_byte = pj.local_byte;
  }
  if (target.gives("energy_pj.control_byte")) costs.control_byte = pj.control_byte;
  pj.sram_byte = costs.sram_byte + costs.wire_byte;
  pj.local_byte = costs.local_byte;
  pj.control_byte = costs.control_byte;
}

}  // namespace

void derive_costs(Target& target) {
  target.costs = {};
  complete_technology(target);
  const Scaling scale = scaling(target.technology, ArrayConstants{}.exponents());
  derive_dram(target);
  double leakage_mw = derive_arrays(target);
  leakage_mw += derive_vector_units(target, scale);
  leakage_mw += derive_memories(target, scale);
  derive_wires(target, scale);
  settle_memory_keys(target);
  if (!target.gives("leakage_mw")) target.leakage_mw = leakage_mw;
  target.costs.leakage_per_cycle = target.leakage_mw * 1e3 / target.clock_mhz;
}

}  // namespace cimc::inline machine
