#include "runtime/verify/footprint.h"

#include <algorithm>
#include <utility>

#include "runtime/verify/violation.h"

namespace cimc::inline runtime {
namespace {

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

/// The `k` for which `moving`, shifted by k * stride, overlaps `fixed`.
Range shifts_that_overlap(Range moving, int64_t stride, Range fixed) {
  return {floor_div(fixed.begin - moving.end, stride) + 1,
          floor_div(fixed.end - 1 - moving.begin, stride) + 1};
}

}  // namespace

Footprint::Footprint(int64_t begin, int64_t run, std::initializer_list<Axis> axes)
    : begin_(begin), spans_{run} {
  std::array<Axis, 3> sorted;
  std::ranges::copy(axes, sorted.begin());
  for (const int i : {0, 1, 0}) {
    if (sorted[i].stride > sorted[i + 1].stride) std::swap(sorted[i], sorted[i + 1]);
  }
  for (const Axis axis : sorted) {
    if (axis.count == 1) continue;
    const int64_t inner = spans_[rank_];
    folds_ |= axis.stride < inner;
    if (rank_ == 0 && axis.stride <= inner) {
      // The runs touch, and become one.
    } else if (rank_ > 0 &&
               axis.stride == capped_product({axes_[rank_ - 1].count, axes_[rank_ - 1].stride})) {
      axes_[rank_ - 1].count *= axis.count;
    } else {
      axes_[rank_++] = axis;
    }
    spans_[rank_] = inner + capped_product({axis.count - 1, axis.stride});
  }
}

/// The finest `rank` axes of a footprint, moved to `begin`.
struct Footprint::Part {
  const Footprint* whole;
  int rank;
  int64_t begin;

  Range hull() const { return {begin, begin + whole->spans_[rank]}; }
  Axis outer() const { return rank > 0 ? whole->axes_[rank - 1] : Axis{}; }
  Part slice(int64_t index) const { return {whole, rank - 1, begin + index * outer().stride}; }
};

std::optional<int64_t> Footprint::search(Part a, Part b) {
  const Range both = intersect(a.hull(), b.hull());
  if (both.empty()) return std::nullopt;
  if (a.outer().stride < b.outer().stride) std::swap(a, b);
  if (a.rank == 0) return both.begin;

  // Parts of one tensor have equal strides. Then only the distance between two slices matters, and
  // one or two distances stand for all pairs of slices.
  const Axis axis = a.outer();
  const bool parallel = b.outer().stride == axis.stride;
  const Range near =
      shifts_that_overlap(a.slice(0).hull(), axis.stride, parallel ? b.slice(0).hull() : b.hull());
  const Range shifts = intersect(near, {parallel ? 1 - b.outer().count : 0, axis.count});
  for (int64_t shift = shifts.begin; shift < shifts.end; ++shift) {
    const Part other = parallel ? b.slice(std::max<int64_t>(-shift, 0)) : b;
    if (const auto found = search(a.slice(std::max<int64_t>(shift, 0)), other)) return found;
  }
  return std::nullopt;
}

std::optional<int64_t> common_address(const Footprint& a, const Footprint& b) {
  return Footprint::search({&a, a.rank_, a.begin_}, {&b, b.rank_, b.begin_});
}

}  // namespace cimc::inline runtime
