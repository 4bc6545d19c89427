#include "runtime/verify/access_history.h"

#include <algorithm>
#include <bit>

namespace cimc::inline runtime {

AccessHistory::AccessHistory(int64_t size) {
  // A small memory has few users, whose lists are short. A large one gets up to 512 pages.
  page_bits_ = std::max(static_cast<int>(std::bit_width<uint64_t>(size)) - 9, 11);
  page_count_ = (size >> page_bits_) + 1;
}

Range AccessHistory::pages(Range addresses) const {
  return {addresses.begin >> page_bits_, ((addresses.end - 1) >> page_bits_) + 1};
}

std::optional<AccessHistory::Race> AccessHistory::find_race(const std::vector<Track>& tracks,
                                                            int32_t engine, Clock clock,
                                                            const Footprint& footprint) const {
  const Range hull = footprint.hull(), near = pages(hull);
  for (const Track& track : tracks) {
    const int32_t finished = clock[track.engine];
    if (track.last <= finished || track.engine == engine) continue;
    int32_t last = 0;
    for (int64_t page = near.begin; page < near.end; ++page) {
      last = std::max(last, track.last_by_page[page]);
    }
    if (last <= finished) continue;

    size_t i =
        std::ranges::upper_bound(track.records, last, {}, &Record::count) - track.records.begin();
    while (i-- > 0 && track.records[i].count > finished) {
      const Record& record = track.records[i];
      if (!overlap(hull, {record.begin, record.end})) continue;
      if (const auto address = common_address(footprint, track.footprints[i])) {
        return Race{{track.engine, record.count - 1}, &tracks == &writes_, *address};
      }
    }
  }
  return std::nullopt;
}

std::optional<AccessHistory::Race> AccessHistory::add(Place place, Clock clock,
                                                      const Footprint& footprint, bool writes) {
  if (auto race = find_race(writes_, place.engine, clock, footprint)) return race;
  if (writes) {
    if (auto race = find_race(reads_, place.engine, clock, footprint)) return race;
  }

  std::vector<Track>& tracks = writes ? writes_ : reads_;
  auto track = std::ranges::lower_bound(tracks, place.engine, {}, &Track::engine);
  if (track == tracks.end() || track->engine != place.engine) {
    track = tracks.insert(track, {place.engine, 0, std::vector<int32_t>(page_count_)});
  }
  const Range hull = footprint.hull(), near = pages(hull);
  track->last = place.index + 1;
  std::fill_n(track->last_by_page.begin() + near.begin, near.size(), track->last);
  track->records.emplace_back(track->last, hull.begin, hull.end);
  track->footprints.push_back(footprint);
  return std::nullopt;
}

int64_t AccessHistory::forget_before(Clock horizon) {
  int64_t kept = 0;
  for (std::vector<Track>* tracks : {&reads_, &writes_}) {
    for (Track& track : *tracks) {
      std::vector<Record>& records = track.records;
      const auto end = std::ranges::upper_bound(records, horizon[track.engine], {}, &Record::count);
      if (const int64_t stale = end - records.begin(); 2 * stale >= std::ssize(records)) {
        records.erase(records.begin(), end);
        track.footprints.erase(track.footprints.begin(), track.footprints.begin() + stale);
      }
      kept += std::ssize(records);
    }
  }
  return kept;
}

}  // namespace cimc::inline runtime
