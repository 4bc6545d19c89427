#include "machine/target/target.h"

#include <gmock/gmock.h>

#include <regex>

#include "refusal.h"

namespace cimc {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

Target with(std::vector<std::string> settings, std::string_view name = "sram-edge") {
  return load_target(name, settings);
}

std::string refused(std::vector<std::string> settings, std::string_view name = "sram-edge") {
  return refusal([&] { with(settings, name); });
}

std::string edited(const std::string& pattern, const std::string& replacement) {
  return std::regex_replace(to_toml(with({})), std::regex(pattern), replacement);
}

std::string refused_file(const std::string& text) {
  return refusal([&] { parse_target(text, "chip.toml"); });
}

TEST(Target, BuiltInsReadBackFromTheirPrintedForm) {
  EXPECT_THAT(builtin_targets(), ElementsAre("flash-tiny", "metis", "pcm-64", "sram-edge"));
  for (const std::string& name : builtin_targets()) {
    const Target target = load_target(name);
    EXPECT_EQ(target.name, name);
    EXPECT_EQ(target.analog.has_value(), !target.array.rewritable);
    EXPECT_EQ(to_toml(parse_target(to_toml(target), name)), to_toml(target));
  }
}

TEST(Target, SettingsOverrideKeysOfEveryType) {
  const Target target = with({"sram.kib=64", "clock_mhz=1.5e3", "name=my \"chip\"",
                              "array.rewritable=false", "analog.device=pcm"});
  EXPECT_EQ(target.sram.bytes(), 65536);
  EXPECT_EQ(target.clock_mhz, 1500);
  EXPECT_EQ(parse_target(to_toml(target), "").name, "my \"chip\"");
  EXPECT_EQ(target.weight_buffer.kib, 0);
  EXPECT_EQ(target.analog.value().device, "pcm");
}

TEST(Target, ABadSettingNamesTheKeyAndWhatItTakes) {
  EXPECT_THAT(refused({"sram.kb=64"}), AllOf(HasSubstr("sram.kb"), HasSubstr("sram.kib")));
  EXPECT_THAT(refused({"sram.kib"}), HasSubstr("SECTION.KEY=VALUE"));
  for (const std::string value : {"0", "-1", "1.5", "1e99", "nan", "big", "true", ""}) {
    EXPECT_THAT(refused({"array.block_rows=" + value}), HasSubstr("whole number from 1 to 32768"));
  }
  EXPECT_THAT(refused({"array.rows=64"}), HasSubstr("set array.block_rows to 64 or less"));
  EXPECT_THAT(refused({"array.rewritable=true"}, "pcm-64"), HasSubstr("per_row is missing"));
  EXPECT_THAT(refused({"cores.count=1024", "cores.local_kib=8192"}), HasSubstr("4096 MiB"));
}

TEST(Target, ADramSettingReplacesTheSameFigureInTheOtherUnit) {
  const Target slow = with({"dram.bytes_per_cycle=0.5", "dram.latency_cycles=8"});
  EXPECT_DOUBLE_EQ(slow.dram.gb_per_s, 0.4);
  EXPECT_DOUBLE_EQ(slow.dram.latency_ns, 10);
  const std::vector<std::string> faster = {"dram.gb_per_s=8"};
  EXPECT_DOUBLE_EQ(parse_target(to_toml(slow), "", faster).dram.bytes_per_cycle, 10);
  EXPECT_THAT(refused_file(edited("burst", "bytes_per_cycle = 1\nburst")), HasSubstr("keep one"));
  EXPECT_THAT(refused_file(edited("gb_per_s = .*", "")), HasSubstr("or give dram.bytes_per_cycle"));
}

TEST(Target, SettingsOnAPrintedTargetDeriveAnew) {
  const std::vector<std::string> settings = {"sram.kib=64", "clock_mhz=1600"};
  const Target target = parse_target(to_toml(with({})), "", settings);
  EXPECT_EQ(target.energy_pj.sram_byte, with(settings).energy_pj.sram_byte);
  EXPECT_EQ(target.array.activation_cycles, 16);
}

TEST(Target, BadTechnologiesAndMeasuredPointsAreRefused) {
  EXPECT_THAT(refused({"technology.cell=dna"}), HasSubstr("sram, edram, rram, pcm, mram, flash"));
  EXPECT_THAT(refused({"measured_array.cell=dna"}), HasSubstr("no measured_array.cell"));
  EXPECT_THAT(refused({"measured_array.block_rows=512"}), HasSubstr("measured_array.rows"));
  EXPECT_THAT(refused_file(edited("kib = 8\n", "")), HasSubstr("measured_memory.kib is missing"));
  EXPECT_THAT(refused({"clock_mhz=1e6"}, "flash-tiny"), HasSubstr("activation_cycles comes to"));
}

TEST(Target, AnUnknownNameListsTheBuiltIns) {
  EXPECT_THAT(refused({}, "sram-edgy"), HasSubstr("flash-tiny, metis, pcm-64, sram-edge"));
  EXPECT_THAT(refused({}, "."), HasSubstr("readable file"));
}

TEST(Target, ErrorsInAFileNameTheLine) {
  EXPECT_THAT(refused_file(edited("count", "cuont")), HasSubstr("chip.toml:5: a target has no"));
  EXPECT_THAT(refused_file(edited("count = 4", "count = ")), HasSubstr("chip.toml:5: "));
  EXPECT_THAT(refused_file(edited("count = 4", "")), HasSubstr("cores.count is missing"));
}

TEST(Target, TextThatTripsTheTomlLibraryIsRefused) {
  for (const char* text : {"[=", "[[\n", "clock_mhz = 1\u00B5", "n\u00E4me = 1", "\u0416"}) {
    EXPECT_THAT(refused_file(text), HasSubstr("chip.toml:1: "));
  }
}

TEST(Target, AByteOrderMarkAndCrlfChangeNothing) {
  EXPECT_EQ(to_toml(parse_target("\xEF\xBB\xBF" + edited("\n", "\r\n"), "")), to_toml(with({})));
}

}  // namespace
}  // namespace cimc
