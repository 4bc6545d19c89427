#pragma once

#include <cstdint>
#include <vector>

namespace cimc::inline runtime {

/// Prepares a block of a local buffer for the Macs that follow, so that their kernels need no test
/// for padding. The staged area is [rows][planes][cols / planes][channels]: a column lies in the
/// plane of its remainder. Padding holds the zero point.
struct Stage {
  int64_t src = 0, in_rows = 0, in_cols = 0, channels = 0;
  int64_t top = 0, left = 0;  // Of the block, in the staged area.
  int64_t rows = 0, cols = 0, planes = 1;
  const uint8_t* zeros = nullptr;
  bool wide = false;  // Staged as int16, for Dot::kPairs.

  bool has_padding() const {
    return top > 0 || left > 0 || top + in_rows < rows || left + in_cols < cols;
  }
  /// Otherwise the block is staged as it lies.
  bool is_rearranged() const { return has_padding() || planes > 1; }
  /// The elements from one row to the next.
  int64_t pitch() const { return (is_rearranged() ? cols : in_cols) * channels; }

  bool operator==(const Stage&) const = default;
};

class StagingArea {
 public:
  /// The first staged element. It lasts until the next call or until `block` changes.
  const uint8_t* stage(const Stage& stage, const uint8_t* block);

 private:
  const uint8_t* rearrange(const Stage& stage, const uint8_t* block);

  std::vector<uint8_t> bytes_;
  std::vector<int16_t> words_;
};

}  // namespace cimc::inline runtime
