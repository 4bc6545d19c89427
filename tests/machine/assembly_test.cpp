#include "machine/asm/assembly.h"

#include <gmock/gmock.h>

#include <regex>

#include "example.h"
#include "random_code.h"
#include "refusal.h"

namespace cimc {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::string encoded(std::string_view text) { return encode_program(assemble(text, "a.s")); }

std::string refused(std::string_view text) {
  return refusal([&] { assemble(text, "a.s"); });
}

std::string refused_code(const std::string& code) {
  return refused("segment {\ncode {\nfeed0 {\n" + code + "\n}}}");
}

TEST(Assembly, ReadsEveryKindOfValue) {
  const Program program = assemble(kEverything, "a.s");
  EXPECT_EQ(program.target.name, "a } # chip");
  EXPECT_EQ(program.inputs.at(0).name, "in \"put\"\\\n\xff\x01 # 名前");
  EXPECT_THAT(program.inputs[0].shape, ElementsAre(1, -1, 4));
  EXPECT_EQ(program.layers.at(0).epilogue.combine, Combine::kMax);
  EXPECT_EQ(std::get<Pool>(program.layers.at(1).reduction).y.pad_before, -1);
  EXPECT_EQ(program.sub_operators.at(0).cols, (Range{2, 16}));
  EXPECT_EQ(std::get<HostStep>(program.steps.at(0)).model, std::string("\0\xff\x10", 3));
  EXPECT_THAT(program.weights, ElementsAre(-128, 127));
  EXPECT_EQ(program.weight_bytes, 2);

  const auto feeds = listing(std::get<Segment>(program.steps.at(1)).queues[*find_engine("feed1")]);
  ASSERT_EQ(feeds.size(), 7);
  EXPECT_EQ(feeds[4], "feed src=24 piece=3 after fetch=1 load=2");
  EXPECT_EQ(feeds[5], "feed dst=32");
}

TEST(Assembly, ADumpAssemblesToTheSameBytes) {
  const std::string bytes = encoded(kEverything);
  const std::string text = disassemble(decode_program(bytes, "a.cim"));
  EXPECT_EQ(encoded(text), bytes) << text;
  EXPECT_THAT(text, AllOf(HasSubstr("名前"), HasSubstr("\\xff\\x01"), HasSubstr("nan.ffc00123"),
                          HasSubstr("feed src=8+8 piece=1+1 after fetch=1 load=0+1\n")));
}

TEST(Assembly, LongListsAndAllBytesSurvive) {
  Program program = assemble("", "empty.s");
  for (int i = 0; i < 1000; ++i) {
    program.weights.push_back(static_cast<int8_t>(i));
    program.debug.graph += static_cast<char>(i);
    program.preprocessing.mean.push_back(1.0F / static_cast<float>(i));
  }
  program.weight_bytes = 1000;
  EXPECT_EQ(encoded(disassemble(program)), encode_program(program));
}

TEST(Assembly, AByteOrderMarkAndCrlfChangeNothing) {
  const std::string text = disassemble(assemble(kEverything, "a.s"));
  EXPECT_EQ(encoded(std::regex_replace(text, std::regex("\n"), "\r\n")), encoded(text));
  EXPECT_THAT(refused(std::string("\xFF\xFE"
                                  "b\0",
                                  4)),
              HasSubstr("UTF-8"));
}

TEST(Assembly, ErrorsInTablesNameTheLine) {
  EXPECT_THAT(refused("\nbacth=2"),
              StartsWith("a.s:2: there is no `bacth` here; use target, batch"));
  EXPECT_THAT(refused("batch=1\nbatch=2"), StartsWith("a.s:2: `batch` repeats"));
  EXPECT_THAT(refused("layer {pool {}\nmap {}}"), StartsWith("a.s:2: `map` repeats"));
  EXPECT_THAT(refused("layer {\ninput_zero=[1\n256]}"), StartsWith("a.s:3: 256 is out of range"));
  EXPECT_THAT(refused("\nlayer {\n\n"), StartsWith("a.s:2: this `{` is never closed"));
  EXPECT_THAT(refused("input {\nname=\"x\n}"), StartsWith("a.s:2: a string does not end"));
  EXPECT_THAT(refused("input {type=f32}"), HasSubstr("use one of float32, uint8"));
  EXPECT_THAT(refused("sub {rows=4}"), HasSubstr("expected a range"));
  EXPECT_THAT(refused("weights=\"abc\""), HasSubstr("pairs of hexadecimal digits"));
  EXPECT_THAT(refused("\ntarget {\nname = 'x'\nclock = 1\n}"),
              StartsWith("a.s:4: a target has no"));
  EXPECT_THAT(refused("\ntarget=\"pcm-64\" \"sram.kb=1\""), StartsWith("a.s:2: "));
  EXPECT_THAT(refused("target=\"chip.toml\""), HasSubstr("no built-in target"));
}

TEST(Assembly, ErrorsInCodeNameTheLine) {
  EXPECT_THAT(refused_code("feed\nmac"), StartsWith("a.s:5: feed0 has no instruction `mac`"));
  EXPECT_THAT(refused_code("feed source=1"), StartsWith("a.s:4: feed has no field `source`"));
  EXPECT_THAT(refused_code("feed src=1 src=2"), HasSubstr("`src` is given twice"));
  EXPECT_THAT(refused_code("feed src=one"), StartsWith("a.s:4: expected a whole number"));
  EXPECT_THAT(refused_code("feed src=1+1"), HasSubstr("a step outside a loop"));
  EXPECT_THAT(refused_code("feed after feed4=1"), HasSubstr("no engine `feed4`"));
  EXPECT_THAT(refused_code("loop 0 {}"), HasSubstr("cannot run 0 times"));
  EXPECT_THAT(refused_code("loop j=2 {}"), HasSubstr("this loop's name is `i`"));
  EXPECT_THAT(refused_code("loop 2 { feed src=0+1j }"), HasSubstr("no loop `j` here"));
  EXPECT_THAT(refused_code("loop 2 { loop 2 { feed src=0+1+2 } }"), HasSubstr("two steps in one"));
  EXPECT_THAT(refused_code("feed after fetch=1%0..2"), HasSubstr("only a field can have a ring"));
  EXPECT_THAT(refused_code("feed src=1%2"), HasSubstr("expected a range"));
  std::string deep = "feed";
  for (int depth = 0; depth <= kMaxLoopDepth; ++depth) deep = "loop 2 {" + deep + "}";
  EXPECT_THAT(refused_code(deep), HasSubstr("more than 12 deep"));
}

TEST(Assembly, EngineNamesReadBack) {
  for (EngineId engine = 0; engine < engine_count(12); ++engine) {
    EXPECT_EQ(find_engine(engine_name(engine)), engine);
  }
  for (const char* name : {"feed", "fetch0", "feed01", "feed-1", ""})
    EXPECT_FALSE(find_engine(name));
}

}  // namespace
}  // namespace cimc
