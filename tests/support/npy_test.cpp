#include "support/data/npy.h"

#include <gmock/gmock.h>

#include "refusal.h"

namespace cimc {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string npy(const std::string& header, const std::string& data = "") {
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header + data;
}

std::unique_ptr<ArrayReader> reader_of(const std::string& file, int64_t window_bytes = 1000) {
  const auto open = [file]() -> ByteStream {
    return [file, at = size_t{0}](std::span<std::byte> out) mutable {
      const size_t count = file.copy(reinterpret_cast<char*>(out.data()), out.size(), at);
      at += count;
      return count;
    };
  };
  return npy_reader(open, std::ssize(file), "x", "x.npy", window_bytes);
}

std::string next_rows(ArrayReader& reader, int64_t rows) {
  std::vector<std::byte> bytes;
  reader.read(rows, bytes);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

TEST(Npy, ReadsTheHeaderThatItWrites) {
  for (const Shape& shape : {Shape{}, Shape{3}, Shape{1, 0, 2}}) {
    const std::string header = npy_header(DType::kInt16, shape);
    EXPECT_EQ(header.size() % 64, 0);
    const auto reader = reader_of(header + "abcdef");
    EXPECT_EQ(reader->info().type, DType::kInt16);
    EXPECT_EQ(reader->info().shape, shape);
  }
}

TEST(Npy, GivesFortranOrderRowByRowThroughAWindowOfAnySize) {
  const std::string file =
      npy("{'descr': '|u1', 'fortran_order': True, 'shape': (3, 2, 2), }", "aeicgkbfjdhl");
  for (const int64_t window_bytes : {1, 8, 1000}) {
    const auto reader = reader_of(file, window_bytes);
    EXPECT_EQ(next_rows(*reader, 1), "abcd");
    EXPECT_EQ(next_rows(*reader, 2), "efghijkl");
  }
}

TEST(Npy, TakesTheSpellingsOfOtherWriters) {
  const auto reader =
      reader_of(npy(R"({"shape":(1L,2L),"fortran_order":False,"descr":">u2"})", "abcd"));
  EXPECT_THAT(reader->info().shape, ElementsAre(1, 2));
  EXPECT_EQ(next_rows(*reader, 1), "badc");
}

TEST(Npy, RefusesAHeaderThatPromisesMoreThanTheFileHolds) {
  const auto with_shape = [](const std::string& shape) {
    return refusal(
        [&] { reader_of(npy("{'descr':'<f4','fortran_order':False,'shape':" + shape + "}")); });
  };
  EXPECT_THAT(with_shape("(1000000000,)"), HasSubstr("cut short"));
  EXPECT_THAT(with_shape("(0,4294967296,4294967296)"), HasSubstr("too large"));
  EXPECT_THAT(with_shape("(-1,)"), HasSubstr("damaged header"));
  EXPECT_THAT(with_shape("(1"), HasSubstr("damaged header"));
}

TEST(Npy, RefusesEveryPrefixOfAFile) {
  const std::string file = npy_header(DType::kUint8, {2, 2}) + "abcd";
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THAT(refusal([&] { reader_of(file.substr(0, size)); }), HasSubstr("x.npy")) << size;
  }
}

}  // namespace
}  // namespace cimc
