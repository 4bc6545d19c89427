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
  EXPECT_THAT(refused(std::string(good_bytes()).replace(8, 1, "\3")), HasSubstr("version 3"));
  EXPECT_THAT(refused(std::string(good_bytes()).replace(99, 1, "\2")), HasSubstr("checksum"));
}

/// With `from` replaced, and the checksum repaired.
std::string edited(std::string_view from, std::string_view to) {
  std::string bytes = good_bytes().substr(0, good_bytes().size() - 4);
  bytes.replace(bytes.find(from), from.size(), to);
  seal_program(bytes);
  return bytes;
}

TEST(ProgramFile, NoPrefixLoadsEvenWithItsChecksumRepaired) {
  // The sections after the image may be left out.
  for (size_t size = 20; size < good_bytes().find("note"); size += 7) {
    std::string bytes = good_bytes().substr(0, size);
    seal_program(bytes);
    EXPECT_THAT(refused(bytes), HasSubstr("malformed"));
  }
}

TEST(ProgramFile, SkipsOnlyWhatCannotChangeAResult) {
  EXPECT_EQ(refused(edited("note", "more")), "accepted");
  EXPECT_THAT(refused(edited("note", "MORE")), HasSubstr("unknown section, \"MORE\"; use a newer"));
  EXPECT_FALSE(decode_program(edited("stream", "future"), "a.cim").debug.groups.at(0).stream);
  EXPECT_THAT(refused(edited("steady", "future")), HasSubstr("unknown field, \"future\""));
}

}  // namespace
}  // namespace cimc
