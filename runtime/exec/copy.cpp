#include "runtime/exec/copy.h"

#include <cstring>

namespace cimc::inline runtime {
namespace {

/// `shape` is taken by value, so that the compiler knows that no store changes it.
template <class Move>
void for_each_run(Copy shape, const uint8_t* src, uint8_t* dst, Move move) {
  for (int64_t row = 0; row < shape.rows; ++row) {
    const uint8_t* from = src + row * shape.src_row;
    uint8_t* to = dst + row * shape.dst_row;
#pragma GCC unroll 2
    for (int64_t col = 0; col < shape.cols; ++col) {
      move(from + col * shape.src_col, to + col * shape.dst_col);
    }
  }
}

/// Copies runs of kSize to 2 * kSize bytes as one or two moves of a fixed size, which may overlap.
template <int64_t kSize>
void copy_short_runs(const Copy& shape, const uint8_t* src, uint8_t* dst) {
  const int64_t last = shape.bytes - kSize;
  if (last == 0) {
    for_each_run(shape, src, dst, [](auto* from, auto* to) { std::memcpy(to, from, kSize); });
    return;
  }
  for_each_run(shape, src, dst, [last](auto* from, auto* to) {
    std::memcpy(to, from, kSize);
    std::memcpy(to + last, from + last, kSize);
  });
}

}  // namespace

Copy Copy::simplified() const {
  Copy c = *this;
  if (c.bytes == 1) c.src_byte = 1;
  for (int level = 0; level < 2; ++level) {
    const bool adjacent = c.src_col == c.bytes * c.src_byte && c.dst_col == c.bytes;
    if (c.cols != 1 && !adjacent) break;
    c = {1, c.rows, c.cols * c.bytes, 0, c.src_row, c.src_byte, 0, c.dst_row};
  }
  if (c.src_row == c.cols * c.src_col && c.dst_row == c.cols * c.dst_col) {
    c.cols *= c.rows;
    c.rows = 1;
  }
  return c;
}

void copy(const Copy& shape, const uint8_t* src, uint8_t* dst) {
  const int64_t bytes = shape.bytes;
  if (shape.src_byte != 1) {
    for_each_run(shape, src, dst, [bytes, step = shape.src_byte](auto* from, auto* to) {
      for (int64_t i = 0; i < bytes; ++i) to[i] = from[i * step];
    });
  } else if (bytes > 128) {
    for_each_run(shape, src, dst, [bytes](auto* from, auto* to) { std::memcpy(to, from, bytes); });
  } else if (bytes >= 64) {
    copy_short_runs<64>(shape, src, dst);
  } else if (bytes >= 32) {
    copy_short_runs<32>(shape, src, dst);
  } else if (bytes >= 16) {
    copy_short_runs<16>(shape, src, dst);
  } else if (bytes >= 8) {
    copy_short_runs<8>(shape, src, dst);
  } else if (bytes >= 4) {
    copy_short_runs<4>(shape, src, dst);
  } else if (bytes >= 2) {
    copy_short_runs<2>(shape, src, dst);
  } else if (bytes == 1) {
    copy_short_runs<1>(shape, src, dst);
  }
}

}  // namespace cimc::inline runtime
