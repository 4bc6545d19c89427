#include "machine/format/program.h"

#include <gmock/gmock.h>

#include "example.h"
#include "machine/asm/assembly.h"
#include "refusal.h"

namespace cimc {
namespace {

using testing::HasSubstr;

const std::string& good_bytes() {
  static const std::string kBytes = encode_program(assemble(kEverything, "a.s"));
  return kBytes;
}

std::string refused(std::string_view bytes) {
  return refusal([&] { decode_program(bytes, "a.cim"); });
}

TEST(ProgramFile, DecodesToWhatWasEncoded) {
  EXPECT_EQ(disassemble(decode_program(good_bytes(), "a.cim")),
            disassemble(assemble(kEverything, "a.s")));
}

TEST(ProgramFile, SaysWhatIsWrongWithAFile) {
  EXPECT_THAT(refused(""), HasSubstr("a.cim: this is not a cimc program"));
  EXPECT_THAT(refused(good_bytes().substr(0, 10)), HasSubstr("cut short"));
  EXPECT_THAT(refused(good_bytes().substr(0, 100)), HasSubstr("cut short"));
  EXPECT_THAT(refused(good_bytes() + "x"), HasSubstr("too long"));
  EXPECT_THAT(refused(std::string(good_bytes()).replace(8, 1, "\2")), HasSubstr("version 2"));
  EXPECT_THAT(refused(std::string(good_bytes()).replace(99, 1, "\2")), HasSubstr("checksum"));
}

TEST(ProgramFile, NoPrefixLoadsEvenWithItsChecksumRepaired) {
  for (size_t size = 20; size < good_bytes().size() - 4; size += 7) {
    std::string bytes = good_bytes().substr(0, size);
    seal_program(bytes);
    EXPECT_THAT(refused(bytes), HasSubstr("malformed"));
  }
}

TEST(ProgramFile, RefusesTooManyInstructionsWithoutUnrollingThem) {
  const Program program = assemble("segment {code {load {loop 4000000 {load load}}}}", "a.s");
  EXPECT_THAT(refused(encode_program(program)), HasSubstr("too many instructions"));
}

TEST(ProgramFile, CodeBytesCountsALoopOnce) {
  const auto size = [](const std::string& code) {
    return code_bytes(assemble("segment {code {load {" + code + "}}}", "a.s"));
  };
  EXPECT_EQ(size(""), 0);
  EXPECT_EQ(size("loop 100 {load src=0+8 bytes=8}"), size("loop 3 {load src=0+8 bytes=8}"));
  EXPECT_GT(size("load bytes=8 load src=8 bytes=8"), size("load bytes=8"));
}

}  // namespace
}  // namespace cimc
