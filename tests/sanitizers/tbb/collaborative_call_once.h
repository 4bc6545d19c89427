#pragma once

#include <mutex>

namespace tbb {

struct collaborative_once_flag {
  std::mutex mutex;
  bool done = false;
};

void collaborative_call_once(collaborative_once_flag& flag, const auto& function) {
  const std::scoped_lock lock(flag.mutex);
  if (!flag.done) function();
  flag.done = true;
}

}  // namespace tbb
