#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "machine/isa/isa.h"

namespace cimc::inline backend {

/// Keeps the later of two waits on one engine. Queues run in order, so only that one matters.
void keep_latest(std::vector<Wait>& waits, Wait wait);

/// Remembers who last wrote and read each address of one memory, to say what an access must follow.
/// An access is named by the wait that it has finished.
class DependenceTracker {
 public:
  /// Writes with one tag are known to touch different bytes, though their ranges may overlap.
  static constexpr int64_t kNoTag = -1;

  /// Both add what the access must follow to `needs`.
  void read(Range addresses, Wait access, std::vector<Wait>& needs);
  void write(Range addresses, Wait access, int64_t tag, std::vector<Wait>& needs);

 private:
  struct Interval {
    int64_t end = 0, tag = kNoTag;
    std::vector<Wait> before;  // What its writers had to follow.
    std::vector<Wait> writers, readers;
    bool is_settled = false;  // Its readers have waited for all its writers.
  };
  using Intervals = std::map<int64_t, Interval>;

  /// The first interval that begins at or after `address`, once none straddles it.
  Intervals::iterator split(int64_t address);

  Intervals intervals_{{0, {INT64_MAX}}};
  std::vector<Wait> before_;
};

}  // namespace cimc::inline backend
