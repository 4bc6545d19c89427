#pragma once

#include <cstdint>

namespace cimc::inline runtime {

/// The shape of a copy of [rows][cols][bytes]. The destination's bytes are adjacent.
struct Copy {
  int64_t rows = 1, cols = 1, bytes = 1;
  int64_t src_row = 0, src_col = 0, src_byte = 1;
  int64_t dst_row = 0, dst_col = 0;

  /// From a dense block to a strided one, and the other way.
  static Copy scatter(int64_t rows, int64_t cols, int64_t bytes, int64_t row, int64_t col) {
    return Copy{rows, cols, bytes, cols * bytes, bytes, 1, row, col}.simplified();
  }
  static Copy gather(int64_t rows, int64_t cols, int64_t bytes, int64_t row, int64_t col) {
    return Copy{rows, cols, bytes, row, col, 1, cols * bytes, bytes}.simplified();
  }

  /// The same copy in as few and as long runs as its strides allow.
  Copy simplified() const;
  bool is_one_run() const { return rows == 1 && cols == 1 && src_byte == 1; }
};

/// Touches no byte outside the copy. The two sides must not overlap.
void copy(const Copy& shape, const uint8_t* src, uint8_t* dst);

}  // namespace cimc::inline runtime
