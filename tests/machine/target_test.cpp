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
  EXPECT_THAT(builtin_targets(), ElementsAre("flash-tiny", "pcm-64", "sram-edge"));
  for (const std::string& name : builtin_targets()) {
    const Target target = load_target(name);
    EXPECT_EQ(target.name, name);
    EXPECT_EQ(target.analog.has_value(), name != "sram-edge");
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

TEST(Target, AnUnknownNameListsTheBuiltIns) {
  EXPECT_THAT(refused({}, "sram-edgy"), HasSubstr("flash-tiny, pcm-64, sram-edge"));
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
