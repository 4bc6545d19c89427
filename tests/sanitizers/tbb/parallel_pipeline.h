#pragma once

// Only the shape that cimc uses: a stage in order, a parallel one, and another in order.

#include <atomic>
#include <future>
#include <mutex>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "plain_threads.h"

namespace tbb {

enum class filter_mode { parallel, serial_in_order };

struct flow_control {
  void stop() { stopped = true; }
  bool stopped = false;
};

template <class... Bodies>
struct Filters {
  std::tuple<Bodies...> bodies;
};

template <class In, class Out, class Body>
Filters<Body> make_filter(filter_mode mode, const Body& body) {
  if ((mode == filter_mode::serial_in_order) != (std::is_void_v<In> || std::is_void_v<Out>)) {
    throw std::logic_error("this shape of pipeline has no version on plain threads");
  }
  return {{body}};
}

template <class... Bodies, class Last>
Filters<Bodies..., Last> operator&(const Filters<Bodies...>& first, const Filters<Last>& last) {
  return {std::tuple_cat(first.bodies, last.bodies)};
}

/// Each token is a thread, which takes one item at a time through all three stages.
template <class Read, class Work, class Write>
void parallel_pipeline(size_t tokens, const Filters<Read, Work, Write>& filters) {
  const auto& [read, work, write] = filters.bodies;
  std::mutex reading;
  flow_control flow;
  std::future<void> last_written;
  std::atomic<bool> failed = false;
  plain_threads::run(tokens, [&](size_t) {
    while (true) {
      std::promise<void> written;  // Breaking it also lets the next item go on.
      std::unique_lock lock(reading);
      if (flow.stopped || failed) return;
      try {
        auto item = read(flow);
        if (flow.stopped) return;
        const std::future<void> turn = std::exchange(last_written, written.get_future());
        lock.unlock();
        auto result = work(std::move(item));
        if (turn.valid()) turn.wait();
        if (!failed) write(std::move(result));
        written.set_value();
      } catch (...) {
        failed = true;
        throw;
      }
    }
  });
}

}  // namespace tbb
