#include "runtime/verify/seating.h"

#include <algorithm>
#include <utility>

#include "runtime/verify/violation.h"

namespace cimc::inline runtime {

void check_seat(const Program& program, const Seat& seat) {
  require_index("sub-operator", seat.sub, program.sub_operators.size());
  require_index("array", seat.array, program.target.cores.arrays);
  const SubOperator& sub = program.sub_operators[seat.sub];
  require_within("the array row", seat.row, 0, program.target.array.rows - sub.rows.size());
  require_within("the array column", seat.col, 0, program.target.array.cols - sub.cols.size());
}

Seating::Band Seating::band_of(const Seat& seat, Range rows) const {
  const int64_t cols = program_->sub_operators[seat.sub].cols.size();
  return {seat, rows.shifted(seat.row), {seat.col, seat.col + cols}};
}

/// A row that loses one cell is lost whole.
bool Seating::cut(std::vector<Band>& bands, const Band& lost) {
  bool overwrote = false;
  for (size_t i = 0, end = bands.size(); i < end; ++i) {
    if (!overlap(bands[i].rows, lost.rows) || !overlap(bands[i].cols, lost.cols)) continue;
    overwrote = true;
    const Range below{lost.rows.end, std::exchange(bands[i].rows.end, lost.rows.begin)};
    if (!below.empty()) bands.push_back({bands[i].seat, below, bands[i].cols});
  }
  if (overwrote) std::erase_if(bands, [](const Band& band) { return band.rows.empty(); });
  return overwrote;
}

bool Seating::erase(int64_t core, const Seat& seat, Range rows) {
  return cut(arrays_[key(core, seat)], band_of(seat, rows));
}

bool Seating::write(int64_t core, const Seat& seat, Range rows) {
  std::vector<Band>& bands = arrays_[key(core, seat)];
  Band added = band_of(seat, rows);
  const bool overwrote = cut(bands, added);
  std::erase_if(bands, [&](const Band& band) {
    const bool adjoins = band.rows.end == added.rows.begin || band.rows.begin == added.rows.end;
    if (!adjoins || !band.is_at(seat)) return false;
    added.rows = hull(added.rows, band.rows);
    return true;
  });
  bands.push_back(added);
  return overwrote;
}

void Seating::require_seated(int64_t core, const Seat& seat) const {
  int64_t intact = 0;
  if (const auto array = arrays_.find(key(core, seat)); array != arrays_.end()) {
    for (const Band& band : array->second) {
      if (band.is_at(seat) && band.rows.begin == seat.row) intact = band.rows.size();
    }
  }
  require(intact == program_->sub_operators[seat.sub].rows.size(),
          "row {} of sub-operator {} is not in array {}: nothing wrote it there, or it was "
          "overwritten",
          intact, seat.sub, seat.array);
}

}  // namespace cimc::inline runtime
