#pragma once

#include <iterator>

#include "plain_threads.h"

namespace tbb {

void parallel_for_each(auto&& items, const auto& body) {
  plain_threads::deal(std::size(items), [&](size_t i) { body(*std::next(std::begin(items), i)); });
}

}  // namespace tbb
