#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/verify/clocks.h"
#include "runtime/verify/footprint.h"

namespace cimc::inline runtime {

/// The accesses to one memory, for finding those that race with the next.
///
/// An engine's accesses that a clock does not cover are the last few of its list. The search goes
/// no further back than those, and skips the list unless one of them came near the new footprint.
class AccessHistory {
 public:
  struct Race {
    Place with;
    bool writes = false;
    int64_t address = 0;
  };

  explicit AccessHistory(int64_t size);

  /// Records an access, unless it races with an earlier one.
  std::optional<Race> add(Place place, Clock clock, const Footprint& footprint, bool writes);

  /// Drops the accesses that `horizon` covers, and gives how many are left.
  int64_t forget_before(Clock horizon);

 private:
  struct Record {
    int32_t count = 0;  // The instruction's index, plus 1.
    int32_t begin = 0, end = 0;
  };
  /// One engine's reads, or its writes.
  struct Track {
    int32_t engine = 0, last = 0;
    std::vector<int32_t> last_by_page;
    std::vector<Record> records;
    std::vector<Footprint> footprints;  // In step with `records`, but seldom looked at.
  };

  Range pages(Range addresses) const;
  std::optional<Race> find_race(const std::vector<Track>& tracks, int32_t engine, Clock clock,
                                const Footprint& footprint) const;

  int page_bits_;
  size_t page_count_;
  std::vector<Track> reads_, writes_;
};

}  // namespace cimc::inline runtime
