#include "support/text.h"

#include <gtest/gtest.h>

namespace cimc {
namespace {

TEST(Printable, KeepsTextInAnyScript) { EXPECT_EQ(printable("größe 入力 🙂"), "größe 入力 🙂"); }

TEST(Printable, SpellsOutWhatATerminalWouldObey) {
  EXPECT_EQ(printable("a\x1b[2J\n"), R"(a\x1b[2J\x0a)");
  EXPECT_EQ(printable("\xc2\x9b"), R"(\xc2\x9b)");  // The one-character form of ESC [.
}

TEST(Printable, SpellsOutInvalidUtf8) {
  EXPECT_EQ(printable("\xff\xc0\x80"), R"(\xff\xc0\x80)");
  EXPECT_EQ(printable("\xed\xa0\x80"), R"(\xed\xa0\x80)");  // A surrogate.
  EXPECT_EQ(printable("\xe5\x85"), R"(\xe5\x85)");
}

TEST(DecodeText, FollowsAByteOrderMarkAndLeavesOtherBytesAlone) {
  EXPECT_EQ(decode_text("\xEF\xBB\xBFgröße"), "größe");
  EXPECT_EQ(decode_text(std::string("\xFF\xFEx\0\xF6\0", 6)), "xö");
  EXPECT_EQ(decode_text("gr\xF6"), "gr\xF6");
}

TEST(BytesText, GivesThreeFigures) {
  EXPECT_EQ(bytes_text(1023), "1023 B");
  EXPECT_EQ(bytes_text(1536), "1.50 KiB");
  EXPECT_EQ(bytes_text(int64_t{300} << 20), "300 MiB");
}

TEST(Table, AlignsByCharactersAndNotByBytes) {
  Table table({"name", ">n"});
  table.add({"größe", "1"});
  table.add({"x", "100"});
  EXPECT_EQ(table.text(),
            "name     n\n"
            "größe    1\n"
            "x      100\n");
}

}  // namespace
}  // namespace cimc
