#pragma once

// The `tsan` preset puts this folder first on the include path, so that TBB's algorithms run on
// plain threads. libtbb is not instrumented: TSan misses how it hands work over, and reports races
// in every parallel loop. Suppressing the library would hide the real ones, as all tasks run in it.

#include <algorithm>
#include <cstddef>
#include <future>
#include <vector>

namespace plain_threads {

/// Calls `work` with each number below `count`, each on its own thread. Passes on an exception.
void run(size_t count, const auto& work) {
  std::vector<std::future<void>> threads;
  for (size_t i = 0; i < count; ++i) {
    threads.push_back(std::async(std::launch::async, [&work, i] { work(i); }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

/// The same on a few threads. Neighbours are the likeliest to race, so they never share one.
void deal(size_t count, const auto& work) {
  constexpr size_t kThreads = 3;
  run(std::min(count, kThreads), [&](size_t first) {
    for (size_t i = first; i < count; i += kThreads) work(i);
  });
}

}  // namespace plain_threads
