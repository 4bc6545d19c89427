#include "machine/cost/cost.h"

#include <gmock/gmock.h>

#include "machine/cost/array_model.h"
#include "machine/cost/host_cost.h"
#include "machine/cost/instruction_cost.h"
#include "machine/cost/memory_model.h"

namespace cimc {
namespace {

using Settings = std::vector<std::string>;

Target edge(const Settings& settings = {}) { return load_target("sram-edge", settings); }
Target pcm(const Settings& settings = {}) { return load_target("pcm-64", settings); }

EnergyBreakdown activation(const Target& target, int64_t rows, int64_t cols) {
  return energy(mac_cost(target, {1, rows, rows, cols}).events, 0, target);
}

TEST(Costs, AMeasuredArrayCostsWhatWasMeasured) {
  const Target target = pcm();
  const EnergyBreakdown pj = activation(target, 256, 256);
  EXPECT_NEAR(pj.arrays + pj.converters, 13430, 1e-6);
  EXPECT_EQ(target.array.activation_cycles, 133);
  EXPECT_NEAR(target.costs.area_mm2.arrays + target.costs.area_mm2.converters, 384 * 0.636, 1e-6);
}

TEST(Costs, TheFormulasCarryAMeasuredPointToOtherArrays) {
  const Target other = pcm({"analog.adc_bits=6", "array.block_rows=64", "technology.node_nm=28"});
  const double by_formulas =
      array_cost(macro_of(other)).activation_ns / array_cost(macro_of(pcm())).activation_ns;
  EXPECT_NEAR(other.costs.activation_ns, 133 * by_formulas, 1e-9);
}

TEST(Costs, AMeasuredArrayOfAnotherKindIsNotUsed) {
  const Target analog = edge({"analog.device=generic"});
  EXPECT_EQ(analog.costs.activation_ns, array_cost(macro_of(analog)).activation_ns);
}

TEST(Costs, AMeasuredMemorySetsTheLevelOfAllSizes) {
  const MeasuredMemory measured{{16, 0.8}, 64, 8, 2, 0.1, 0.3};
  const MemoryCost same = memory_cost({64, 8}, {16, 0.8}, measured);
  EXPECT_DOUBLE_EQ(same.byte_pj, 2);
  EXPECT_DOUBLE_EQ(same.area_mm2, 0.1);
  EXPECT_DOUBLE_EQ(same.leakage_mw, 0.3);
  const MemoryCost larger = memory_cost({256, 32}, {16, 0.8}, measured);
  EXPECT_DOUBLE_EQ(larger.byte_pj, 4);
  EXPECT_DOUBLE_EQ(larger.area_mm2, 0.4);
}

TEST(Costs, ConvertersAreChargedByTheRowsDrivenAndTheColumnsRead) {
  const Target target = pcm();
  const double full = activation(target, 256, 256).converters;
  EXPECT_GT(activation(target, 1, 256).converters, full / 2);
  EXPECT_LT(activation(target, 256, 1).converters, full / 2);
  EXPECT_DOUBLE_EQ(activation(target, 128, 128).converters, full / 2);
}

TEST(Costs, EverySliceAndPassIsConverted) {
  const Target sliced = pcm({"analog.cell_bits=1", "analog.input_bits=1"});
  EXPECT_NEAR(sliced.costs.array.adc / pcm().costs.array.adc, 7 * 8, 1e-9);
  EXPECT_NEAR(sliced.costs.activation_ns, 8 * 133, 1e-9);
}

TEST(Costs, SharedAdcsTradeTimeForArea) {
  const Target shared = pcm({"analog.columns_per_adc=8"});
  EXPECT_LT(shared.costs.area_mm2.converters, pcm().costs.area_mm2.converters / 3);
  EXPECT_GT(shared.array.activation_cycles, pcm().array.activation_cycles);
  EXPECT_EQ(shared.costs.array.adc, pcm().costs.array.adc);
}

TEST(Costs, AFasterClockSpeedsUpNeitherArraysNorDramAndIsPaidFor) {
  const Target usual = edge(), fast = edge({"clock_mhz=8000"});
  EXPECT_EQ(fast.array.activation_cycles, 10 * usual.array.activation_cycles);
  EXPECT_EQ(fast.dram.latency_cycles, 10 * usual.dram.latency_cycles);
  EXPECT_DOUBLE_EQ(fast.dram.bytes_per_cycle, usual.dram.bytes_per_cycle / 10);
  EXPECT_GT(fast.costs.area_mm2.vector, 5 * usual.costs.area_mm2.vector);
  EXPECT_GT(fast.costs.vector_op, 2 * usual.costs.vector_op);
  EXPECT_GT(fast.costs.area_mm2.sram, usual.costs.area_mm2.sram);
}

TEST(Costs, GivenKeysAreUsedAsTheyStandAndCoverConvertersAndWires) {
  const Target target =
      pcm({"energy_pj.cell=0.5", "energy_pj.sram_byte=3", "energy_pj.local_byte=2",
           "array.activation_cycles=7", "leakage_mw=10", "analog.adc_bits=12"});
  const InstructionCost mac = mac_cost(target, {1, 10, 10, 4});
  EXPECT_EQ(mac.cycles, 7);
  EXPECT_EQ(energy(mac.events, 0, target).total(), 0.5 * 40 + 2 * (10 + 4 * 8));
  EXPECT_EQ(energy(feed_cost(target, 100).events, 0, target).total(), 100 * (3 + 2));
  EXPECT_DOUBLE_EQ(energy({}, 1000, target).total(), 1e4);  // 10 mW for a microsecond.
}

TEST(Costs, TheHostPaysForOperationsBytesAndCrossings) {
  const Host host{.gops = 2, .gb_per_s = 1, .power_mw = 100, .crossing_us = 250};
  EXPECT_DOUBLE_EQ(host_ms({.operations = 4e6, .bytes = 3e6, .crossings = 2}, host), 5.5);
  EXPECT_DOUBLE_EQ(host_pj(2, host), 200e6);
}

}  // namespace
}  // namespace cimc
