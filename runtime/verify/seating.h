#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "machine/format/program.h"

namespace cimc::inline runtime {

/// Refuses a seat that names no sub-operator, or leaves the arrays.
void check_seat(const Program& program, const Seat& seat);

/// Which rows of which sub-operators the arrays hold. Seats must have passed `check_seat`.
class Seating {
 public:
  explicit Seating(const Program& program) : subs_(program.sub_operators) {}

  /// Seats `rows` of a sub-operator, counted from its first. Says whether that overwrote a cell.
  bool write(int64_t core, const Seat& seat, Range rows);

  /// Refuses a seat that does not hold all its sub-operator's rows.
  void require_seated(int64_t core, const Seat& seat) const;

 private:
  struct Tenant {
    Range rows, cols;          // In the array.
    std::vector<bool> intact;  // For each of its rows.
    int64_t missing = 0;       // Rows that are not.
  };
  using Tenants = std::map<std::tuple<int64_t, int64_t, int64_t>, Tenant>;  // By sub, row, column.

  const std::vector<SubOperator>& subs_;
  std::map<std::pair<int64_t, int64_t>, Tenants> arrays_;  // By core and array.
};

}  // namespace cimc::inline runtime
