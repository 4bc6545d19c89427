#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "support/range.h"

namespace cimc::inline runtime {

/// The addresses that an instruction touches in one memory: a run, repeated along up to three axes.
class Footprint {
 public:
  struct Axis {
    int64_t count = 1, stride = 0;
  };

  /// Counts are positive, and no number is negative. Axes may come in any order.
  Footprint(int64_t begin, int64_t run, std::initializer_list<Axis> axes = {});

  Range hull() const { return {begin_, begin_ + spans_[rank_]}; }

  /// False if each axis steps over all of the finer ones, so that no address comes twice.
  bool folds() const { return folds_; }

  /// Calls `visit(range)` for each run, until it returns false.
  bool all_runs(auto visit) const {
    for (int64_t i = 0; i < axes_[2].count; ++i) {
      for (int64_t j = 0; j < axes_[1].count; ++j) {
        int64_t at = begin_ + i * axes_[2].stride + j * axes_[1].stride;
        for (int64_t k = 0; k < axes_[0].count; ++k, at += axes_[0].stride) {
          if (!visit(Range{at, at + spans_[0]})) return false;
        }
      }
    }
    return true;
  }

  /// An address that is in both, if there is one.
  friend std::optional<int64_t> common_address(const Footprint& a, const Footprint& b);

 private:
  struct Part;
  static std::optional<int64_t> search(Part a, Part b);

  int64_t begin_;
  std::array<Axis, 3> axes_;      // By rising stride. Those past `rank_` have a count of 1.
  std::array<int64_t, 4> spans_;  // The run's length, then the hull's with each further axis.
  int rank_ = 0;
  bool folds_ = false;
};

}  // namespace cimc::inline runtime
