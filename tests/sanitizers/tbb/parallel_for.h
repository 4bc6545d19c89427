#pragma once

#include <tbb/blocked_range.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include "plain_threads.h"

namespace tbb {

/// Plain threads are never cancelled, so a task group's context makes no difference.
template <class Index>
void parallel_for(Index begin, Index end, const auto& body, auto&... /*context*/) {
  if (begin >= end) return;
  plain_threads::deal(end - begin, [&](size_t i) { body(static_cast<Index>(begin + i)); });
}

template <class Index>
void parallel_for(const blocked_range<Index>& range, const auto& body) {
  parallel_for(range.begin(), range.end(), [&](Index i) { body(blocked_range<Index>(i, i + 1)); });
}

}  // namespace tbb
