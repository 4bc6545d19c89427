#pragma once

#include <functional>

#include "plain_threads.h"

namespace tbb {

void parallel_invoke(const auto&... functions) {
  const std::function<void()> all[] = {functions...};
  plain_threads::run(sizeof...(functions), [&](size_t i) { all[i](); });
}

}  // namespace tbb
