#include "runtime/verify/seating.h"

#include <algorithm>

#include "runtime/verify/violation.h"

namespace cimc::inline runtime {

void check_seat(const Program& program, const Seat& seat) {
  require_index("sub-operator", seat.sub, program.sub_operators.size());
  require_index("array", seat.array, program.target.cores.arrays);
  const SubOperator& sub = program.sub_operators[seat.sub];
  require_within("the array row", seat.row, 0, program.target.array.rows - sub.rows.size());
  require_within("the array column", seat.col, 0, program.target.array.cols - sub.cols.size());
}

namespace {

/// Sets `rows` of `flags` to `value`, and gives how many that changed.
int64_t set_rows(std::vector<bool>& flags, Range rows, bool value) {
  const auto begin = flags.begin() + rows.begin, end = flags.begin() + rows.end;
  const int64_t changed = std::count(begin, end, !value);
  std::fill(begin, end, value);
  return changed;
}

}  // namespace

bool Seating::write(int64_t core, const Seat& seat, Range rows) {
  const SubOperator& sub = subs_[seat.sub];
  const int64_t height = sub.rows.size();
  const Range cols{seat.col, seat.col + sub.cols.size()};
  Tenants& tenants = arrays_[{core, seat.array}];

  bool overwrote = false;
  for (auto entry = tenants.begin(); entry != tenants.end();) {
    Tenant& tenant = entry->second;
    const Range lost = intersect(tenant.rows, rows.shifted(seat.row));
    if (!lost.empty() && overlap(tenant.cols, cols)) {
      overwrote = true;
      tenant.missing =
          lost == tenant.rows
              ? lost.size()
              : tenant.missing + set_rows(tenant.intact, lost.shifted(-tenant.rows.begin), false);
    }
    entry = tenant.missing == tenant.rows.size() ? tenants.erase(entry) : std::next(entry);
  }

  const auto [entry, is_new] = tenants.try_emplace({seat.sub, seat.row, seat.col});
  Tenant& tenant = entry->second;
  const bool whole = rows.size() == height;
  if (is_new) {
    tenant = {{seat.row, seat.row + height}, cols, std::vector(height, whole), whole ? 0 : height};
  }
  if (tenant.missing > 0) tenant.missing -= set_rows(tenant.intact, rows, true);
  return overwrote;
}

void Seating::require_seated(int64_t core, const Seat& seat) const {
  int64_t row = 0;
  if (const auto array = arrays_.find({core, seat.array}); array != arrays_.end()) {
    const auto entry = array->second.find({seat.sub, seat.row, seat.col});
    if (entry != array->second.end()) {
      const Tenant& tenant = entry->second;
      if (tenant.missing == 0) return;
      row = std::ranges::find(tenant.intact, false) - tenant.intact.begin();
    }
  }
  violate(
      "row {} of sub-operator {} is not in array {}: nothing wrote it there, or it was "
      "overwritten",
      row, seat.sub, seat.array);
}

}  // namespace cimc::inline runtime
