#include "tools/python/array_model.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "machine/cost/array_model.h"

namespace cimc::inline tools {
namespace {

/// Picojoules, square millimetres and nanoseconds, then the converters' part of the first two.
using Figures = std::array<double, 5>;

std::vector<Figures> array_figures(const std::vector<const Target*>& targets,
                                   const ArrayConstants& constants) {
  std::vector<Figures> figures;
  for (const Target* target : targets) {
    const ArrayCost cost = array_cost(macro_of(*target), constants);
    const auto rows = static_cast<double>(target->array.block_rows);
    const auto cols = static_cast<double>(target->array.block_cols);
    figures.push_back({cost.pj.of_block(rows, cols), cost.area_mm2(), cost.activation_ns,
                       rows * cost.pj.dac + cols * cost.pj.adc, cost.converters_mm2});
  }
  return figures;
}

}  // namespace

void bind_array_model(nanobind::module_& m) {
  nanobind::class_<ArrayConstants>(m, "ArrayConstants")
      .def(nanobind::init<>())
      .def_rw("energy_exponent", &ArrayConstants::energy_exponent)
      .def_rw("product_pj", &ArrayConstants::product_pj)
      .def_rw("charge_cell_pj", &ArrayConstants::charge_cell_pj)
      .def_rw("resistive_cell_pj", &ArrayConstants::resistive_cell_pj)
      .def_rw("area_exponent", &ArrayConstants::area_exponent)
      .def_rw("sram_cell_um2", &ArrayConstants::sram_cell_um2)
      .def_rw("resistive_cell_um2", &ArrayConstants::resistive_cell_um2)
      .def_rw("product_um2", &ArrayConstants::product_um2)
      .def_rw("analog_cell_um2", &ArrayConstants::analog_cell_um2)
      .def_rw("dac_bit_um2", &ArrayConstants::dac_bit_um2)
      .def_rw("sequencer_um2", &ArrayConstants::sequencer_um2)
      .def_rw("delay_exponent", &ArrayConstants::delay_exponent)
      .def_rw("adder_ns", &ArrayConstants::adder_ns)
      .def_rw("settling_ns", &ArrayConstants::settling_ns)
      .def_rw("adc_bit_ns", &ArrayConstants::adc_bit_ns)
      .def_rw("resistive_slowdown", &ArrayConstants::resistive_slowdown)
      .def_rw("sequencer_ns", &ArrayConstants::sequencer_ns);
  m.def("array_figures", &array_figures);
}

}  // namespace cimc::inline tools
