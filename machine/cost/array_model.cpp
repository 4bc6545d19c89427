#include "machine/cost/array_model.h"

#include <algorithm>
#include <cmath>

#include "support/range.h"

namespace cimc::inline machine {
namespace {

// Totals cannot tell how a macro's cost splits, so the converters are not fitted. They are the mean
// of two measured 8-bit ADCs (Jia et al., JSSC 2020; Wang et al., JSSC 2023), and the latter's DAC.
constexpr double kAdcPj = 1.8, kAdcUm2 = 950;
constexpr double kDacBitPj = 0.05;
constexpr double kNoiseLimitedShare = 0.075;  // Of an 8-bit ADC's energy, as in ZigZag-IMC.

// Assumed: too small a part of any macro to be fitted.
constexpr double kRegisterPj = 0.004, kRegisterUm2 = 4;  // One bit, or one row's driver.
constexpr double kSequencerPj = 0.2;
constexpr double kLevelsBesideTree = 4;  // Driver, multiplier and register.

constexpr double kMm2PerUm2 = 1e-6;

/// An ADC's logic and comparator, over those of an 8-bit one.
double adc_logic(double bits) { return std::pow(bits / 8, 1.5); }

/// Against thermal noise, each further bit takes four times the energy.
double adc_pj(double bits) {
  return kAdcPj * std::lerp(adc_logic(bits), std::pow(4, bits - 8), kNoiseLimitedShare);
}

/// Half of an 8-bit ADC is capacitors, which double with each bit.
double adc_um2(double bits) { return kAdcUm2 * (adc_logic(bits) + std::pow(2, bits - 8)) / 2; }

const CellKind& cell_kind(const Macro& macro) {
  return *std::ranges::find(kCellKinds, macro.technology.cell, &CellKind::name);
}

/// The parts of a weight that have columns of their own. Its sign takes no bit of a pair.
double slices(const Macro& macro) {
  return static_cast<double>(
      ceil_div(std::max<int64_t>(macro.weight_bits - 1, 1), macro.cell_bits));
}

double cells_per_weight(const Macro& macro) {
  const bool pairs = macro.adc_bits > 0 && cell_kind(macro).resistive;
  return pairs ? 2 * slices(macro) : static_cast<double>(macro.weight_bits);
}

/// What computes, at 28 nm and 0.9 V. The cells that only store are not in its area.
struct Datapath {
  ActivationEnergy pj;
  double ns = 0, logic_um2 = 0, converters_um2 = 0;
};

/// Takes one input bit at a time, through an adder tree for each column.
Datapath digital_datapath(const Macro& macro, const ArrayConstants& k) {
  const auto rows = static_cast<double>(macro.block_rows);
  const auto cols = static_cast<double>(macro.block_cols);
  const auto bits = static_cast<double>(macro.weight_bits);
  const auto passes = static_cast<double>(macro.input_bits);
  const double levels = std::log2(rows), sum_bits = bits + levels;
  return {
      .pj = {.activation = passes * kSequencerPj,
             .cell = passes * bits * k.product_pj,
             .row = passes * kRegisterPj,
             .column = passes * sum_bits * kRegisterPj},
      .ns = passes * (levels + bits / 2 + kLevelsBesideTree) * k.adder_ns,
      .logic_um2 = rows * cols * bits * k.product_um2 + (rows + cols * sum_bits) * kRegisterUm2};
}

/// Slices work side by side. Passes take turns, as do the columns that share an ADC.
Datapath analog_datapath(const Macro& macro, const ArrayConstants& k) {
  const auto rows = static_cast<double>(macro.block_rows);
  const auto cols = static_cast<double>(macro.block_cols);
  const auto adc_bits = static_cast<double>(macro.adc_bits);
  const auto dac_bits = static_cast<double>(std::min(macro.pass_bits, macro.input_bits));
  const auto passes = static_cast<double>(ceil_div(macro.input_bits, macro.pass_bits));
  const double columns = cols * slices(macro), conversions = passes * slices(macro);
  const double turns = std::min(static_cast<double>(macro.columns_per_adc), columns);
  const double cells = cells_per_weight(macro);
  const bool resistive = cell_kind(macro).resistive;
  const double read_ns = rows * k.settling_ns + turns * adc_bits * k.adc_bit_ns;
  return {.pj = {.activation = passes * kSequencerPj,
                 .cell = passes * cells * (resistive ? k.resistive_cell_pj : k.charge_cell_pj),
                 .row = passes * kRegisterPj,
                 .column = conversions * adc_bits * kRegisterPj,
                 .dac = passes * (dac_bits - 1) * kDacBitPj,  // One bit needs only the driver.
                 .adc = conversions * adc_pj(adc_bits)},
          .ns = passes * (read_ns * (resistive ? k.resistive_slowdown : 1) + k.sequencer_ns),
          .logic_um2 = rows * cols * cells * k.analog_cell_um2,
          .converters_um2 =
              rows * dac_bits * k.dac_bit_um2 + std::ceil(columns / turns) * adc_um2(adc_bits)};
}

ActivationEnergy scaled(const ActivationEnergy& pj, double by) {
  return {by * pj.activation, by * pj.cell, by * pj.row, by * pj.column, by * pj.dac, by * pj.adc};
}

}  // namespace

Macro macro_of(const Target& target) {
  const Target::Array& array = target.array;
  Macro macro{.technology = target.technology,
              .rows = array.rows,
              .cols = array.cols,
              .block_rows = array.block_rows,
              .block_cols = array.block_cols,
              .weight_bits = array.weight_bits,
              .input_bits = array.input_bits};
  if (const auto& analog = target.analog) {
    macro.adc_bits = analog->adc_bits;
    macro.cell_bits = analog->cell_bits;
    macro.pass_bits = analog->input_bits;
    macro.columns_per_adc = analog->columns_per_adc;
  }
  return macro;
}

ArrayCost array_cost(const Macro& macro, const ArrayConstants& k) {
  const CellKind& kind = cell_kind(macro);
  const Scaling scale = scaling(macro.technology, k.exponents());
  const Datapath path = macro.adc_bits > 0 ? analog_datapath(macro, k) : digital_datapath(macro, k);
  const double cells = static_cast<double>(macro.rows * macro.cols) * cells_per_weight(macro);
  const double cell_um2 = kind.area * (kind.resistive ? k.resistive_cell_um2 : k.sram_cell_um2);
  const double array_um2 = cells * cell_um2 + path.logic_um2 + k.sequencer_um2;
  const double leaking_um2 =
      array_um2 + path.converters_um2 - (kind.resistive ? cells * cell_um2 : 0);
  return {.pj = scaled(path.pj, scale.energy),
          .activation_ns = path.ns * scale.delay,
          .array_mm2 = array_um2 * kMm2PerUm2 * scale.area,
          .converters_mm2 = path.converters_um2 * kMm2PerUm2 * scale.area,
          .write_pj = cells_per_weight(macro) * kind.write_pj * scale.energy,
          .leakage_mw = leaking_um2 * kMm2PerUm2 * kLeakageMwPerMm2 * scale.leakage};
}

bool is_same_kind(const Macro& a, const Macro& b) {
  return a.technology.cell == b.technology.cell && (a.adc_bits > 0) == (b.adc_bits > 0);
}

ArrayCost calibrated_array_cost(const Macro& macro, const std::optional<MeasuredArray>& measured) {
  ArrayCost cost = array_cost(macro);
  if (!measured || !is_same_kind(macro, measured->macro)) return cost;
  const Macro& at = measured->macro;
  const ArrayCost modelled = array_cost(at);
  const double modelled_pj =
      modelled.pj.of_block(static_cast<double>(at.block_rows), static_cast<double>(at.block_cols));
  cost.pj = scaled(cost.pj, correction(measured->activation_pj, modelled_pj));
  cost.activation_ns *= correction(measured->activation_ns, modelled.activation_ns);
  const double area = correction(measured->area_mm2, modelled.area_mm2());
  cost.array_mm2 *= area;
  cost.converters_mm2 *= area;
  return cost;
}

}  // namespace cimc::inline machine
