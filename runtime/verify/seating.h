#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "machine/format/program.h"

namespace cimc::inline runtime {

/// Refuses a seat that names no sub-operator, or leaves the arrays.
void check_seat(const Program& program, const Seat& seat);

/// Which rows of which sub-operators the arrays hold. Seats must have passed `check_seat`.
class Seating {
 public:
  explicit Seating(const Program& program) : program_(&program) {}

  /// Seats `rows` of a sub-operator, counted from its first. Says whether that overwrote a cell.
  bool write(int64_t core, const Seat& seat, Range rows);

  /// Only loses what that would overwrite.
  bool erase(int64_t core, const Seat& seat, Range rows);

  /// Refuses a seat that does not hold all its sub-operator's rows.
  void require_seated(int64_t core, const Seat& seat) const;

 private:
  /// Adjacent rows of a sub-operator that are intact. They never adjoin others of the same seat.
  struct Band {
    Seat seat;
    Range rows, cols;  // In the array.

    bool is_at(const Seat& other) const {
      return seat.sub == other.sub && seat.row == other.row && seat.col == other.col;
    }
  };

  int64_t key(int64_t core, const Seat& seat) const {
    return core * program_->target.cores.arrays + seat.array;
  }
  Band band_of(const Seat& seat, Range rows) const;
  static bool cut(std::vector<Band>& bands, const Band& lost);

  const Program* program_;
  std::unordered_map<int64_t, std::vector<Band>> arrays_;
};

}  // namespace cimc::inline runtime
