#include "backend/loops/dependences.h"

#include <algorithm>

namespace cimc::inline backend {

void keep_latest(std::vector<Wait>& waits, Wait wait) {
  const auto known = std::ranges::find(waits, wait.engine, &Wait::engine);
  if (known == waits.end()) {
    waits.push_back(wait);
  } else {
    known->count = std::max(known->count, wait.count);
  }
}

DependenceTracker::Intervals::iterator DependenceTracker::split(int64_t address) {
  const auto next = intervals_.upper_bound(address), holder = std::prev(next);
  if (holder->first == address) return holder;
  const auto rest = intervals_.emplace_hint(next, address, holder->second);
  holder->second.end = address;
  return rest;
}

void DependenceTracker::read(Range addresses, Wait access, std::vector<Wait>& needs) {
  for (auto it = std::prev(intervals_.upper_bound(addresses.begin));
       it != intervals_.end() && it->first < addresses.end; ++it) {
    Interval& interval = it->second;
    for (const Wait& writer : interval.writers) keep_latest(needs, writer);
    keep_latest(interval.readers, access);
    interval.is_settled = true;
  }
}

void DependenceTracker::write(Range addresses, Wait access, int64_t tag, std::vector<Wait>& needs) {
  const auto shares_tag = [&](const Interval& interval) {
    return tag != kNoTag && interval.tag == tag;
  };
  auto it = split(addresses.begin);
  while (it->first < addresses.end) {
    if (it->second.end > addresses.end) split(addresses.end);
    Interval& interval = it->second;
    if (!shares_tag(interval)) {
      // It starts afresh, together with the intervals that follow it.
      before_.clear();
      const auto follow = [&](const Interval& old) {
        for (const Wait& reader : old.readers) keep_latest(before_, reader);
        if (old.is_settled) return;
        for (const Wait& writer : old.writers) keep_latest(before_, writer);
      };
      follow(interval);
      for (auto next = std::next(it); next->first < addresses.end && !shares_tag(next->second);) {
        if (next->second.end > addresses.end) split(addresses.end);
        follow(next->second);
        interval.end = next->second.end;
        next = intervals_.erase(next);
      }
      interval.tag = tag;
      interval.before.swap(before_);
      interval.writers.clear();
      interval.readers.clear();
    }
    for (const Wait& earlier : interval.before) keep_latest(needs, earlier);
    keep_latest(interval.writers, access);
    interval.is_settled = false;
    ++it;
  }
}

}  // namespace cimc::inline backend
