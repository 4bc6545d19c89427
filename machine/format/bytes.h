#pragma once

// The primitives of the binary form: LEB128 numbers, zigzagged where they may be negative.

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "support/error.h"

namespace cimc::inline machine {

static_assert(std::endian::native == std::endian::little, "fixed-width numbers are copied as is");

[[noreturn]] inline void refuse_malformed(std::string_view where, std::string_view cause) {
  throw Error(where, "the program is malformed: " + std::string(cause), "compile it again");
}

[[noreturn]] inline void refuse_newer(std::string_view where, std::string_view cause) {
  throw Error(where, cause, "use a newer cimc, or compile it again");
}

inline void put_unsigned(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

constexpr uint64_t zigzag(int64_t value) {
  return (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63);
}
constexpr int64_t unzigzag(uint64_t value) {
  return static_cast<int64_t>((value >> 1) ^ -(value & 1));
}

inline void put_signed(std::string& out, int64_t value) { put_unsigned(out, zigzag(value)); }

template <class T>
std::string_view bytes_of(const T* values, size_t count = 1) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

/// Reads bytes that nothing vouches for.
class ByteReader {
 public:
  ByteReader(std::string_view bytes, std::string_view where) : rest_(bytes), where_(where) {}

  size_t left() const { return rest_.size(); }

  std::string_view take(size_t count) {
    if (count > rest_.size()) refuse("it ends within a field");
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t get_unsigned() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    refuse("a number is too long");
  }

  int64_t get_signed() { return unzigzag(get_unsigned()); }

  /// A number of items that each take `item_bytes` or more of what is left.
  size_t get_count(size_t item_bytes = 1) {
    const uint64_t count = get_unsigned();
    if (count > rest_.size() / item_bytes) refuse("a list is longer than the file");
    return count;
  }

  template <class T>
  T get_fixed() {
    T value;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  /// Fills a string or a vector with `count` items, at their fixed width.
  template <class Array>
  void get_array(Array& values, size_t count) {
    const std::string_view bytes = take(count * sizeof(typename Array::value_type));
    values.resize(count);
    bytes.copy(reinterpret_cast<char*>(values.data()), bytes.size());
  }

  /// The same with all that is left.
  template <class Array>
  void get_rest(Array& values) {
    get_array(values, left() / sizeof(typename Array::value_type));
    if (left() > 0) refuse("it ends within a list");
  }

  /// A reader for the next `count` bytes alone.
  ByteReader part(size_t count) { return {take(count), where_}; }
  std::string_view where() const { return where_; }

  [[noreturn]] void refuse(std::string_view cause) const { refuse_malformed(where_, cause); }

 private:
  std::string_view rest_, where_;
};

}  // namespace cimc::inline machine
