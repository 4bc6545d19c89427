#include "backend/place/array_packer.h"

namespace cimc::inline backend {

ArrayPacker::ArrayPacker(const Target& target) {
  for (int64_t array = 0; array < target.cores.arrays; ++array) {
    free_.push_back({.array = array, .rows = target.array.rows, .cols = target.array.cols});
  }
}

std::optional<Seat> ArrayPacker::place(int64_t rows, int64_t cols) {
  auto best = free_.end();
  for (auto space = free_.begin(); space != free_.end(); ++space) {
    if (space->rows < rows || space->cols < cols) continue;
    if (best == free_.end() || space->rows * space->cols < best->rows * best->cols) best = space;
  }
  if (best == free_.end()) return std::nullopt;
  const Space whole = *best;
  free_.erase(best);

  // The corner goes to whichever of the two leftovers it makes the larger.
  Space below{whole.array, whole.row + rows, whole.col, whole.rows - rows, cols};
  Space beside{whole.array, whole.row, whole.col + cols, rows, whole.cols - cols};
  if (below.rows * whole.cols >= beside.cols * whole.rows) {
    below.cols = whole.cols;
  } else {
    beside.rows = whole.rows;
  }
  for (const Space& rest : {below, beside}) {
    if (rest.rows > 0 && rest.cols > 0) free_.push_back(rest);
  }
  return Seat{.array = whole.array, .row = whole.row, .col = whole.col};
}

}  // namespace cimc::inline backend
