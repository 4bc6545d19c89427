#pragma once

// The energy, delay and area of one array with its converters. docs/costs.md has the formulas.

#include <optional>

#include "machine/cost/cost_table.h"
#include "machine/cost/technology.h"
#include "machine/target/target.h"

namespace cimc::inline machine {

/// The constants that tests/benchmarks/silicon.py fits to fabricated macros.
struct ArrayConstants {
  double energy_exponent = 0.506;
  double product_pj = 0.00238;      // One bit by one bit, with its share of the adder tree.
  double charge_cell_pj = 0.00122;  // One cell in one analog pass.
  double resistive_cell_pj = 0.0055;

  double area_exponent = 1.26;
  double sram_cell_um2 = 0.9, resistive_cell_um2 = 0.677;
  double product_um2 = 1.92;       // For each bit of a digital block.
  double analog_cell_um2 = 0.805;  // More for each cell of an analog block.
  double dac_bit_um2 = 11.2;
  double sequencer_um2 = 7910;

  double delay_exponent = 0.724;
  double adder_ns = 0.204;      // One level of the tree.
  double settling_ns = 0.0536;  // For each row on a column.
  double adc_bit_ns = 0.305;
  double resistive_slowdown = 5.26;
  double sequencer_ns = 1.97;

  NodeExponents exponents() const { return {energy_exponent, area_exponent, delay_exponent}; }
};

struct ArrayCost {
  ActivationEnergy pj;
  double activation_ns = 0;
  double array_mm2 = 0, converters_mm2 = 0;
  double write_pj = 0;  // For one weight.
  double leakage_mw = 0;

  double area_mm2() const { return array_mm2 + converters_mm2; }
};

Macro macro_of(const Target& target);

/// From the formulas alone.
ArrayCost array_cost(const Macro& macro, const ArrayConstants& constants = {});

/// A measured array says nothing of one with other cells, or of a digital one if it is analog.
bool is_same_kind(const Macro& a, const Macro& b);

/// Each figure is scaled by what `measured` has over what the formulas give for it.
ArrayCost calibrated_array_cost(const Macro& macro, const std::optional<MeasuredArray>& measured);

}  // namespace cimc::inline machine
