#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "machine/isa/isa.h"
#include "machine/target/target.h"

namespace cimc::inline backend {

/// Packs rectangles into the arrays of one core, by guillotine cuts.
class ArrayPacker {
 public:
  explicit ArrayPacker(const Target& target);

  /// Takes the smallest free space that holds the rectangle. The seat's `sub` is not set.
  std::optional<Seat> place(int64_t rows, int64_t cols);

 private:
  struct Space {
    int64_t array = 0, row = 0, col = 0, rows = 0, cols = 0;
  };
  std::vector<Space> free_;
};

}  // namespace cimc::inline backend
