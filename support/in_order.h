#pragma once

#include <tbb/parallel_pipeline.h>

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

namespace cimc::inline support {

/// Takes items from `next` until it gives nothing, runs `work` on them in parallel, and hands them
/// to `finish` in their order. At most `tokens` exist at once.
template <class Item>
void process_in_order(size_t tokens, auto next, auto work, auto finish) {
  // After an exception TBB never destroys the items that wait between stages, so it gets pointers.
  std::vector<Item> in_flight(tokens);
  size_t taken = 0;
  const auto first_stage = [&](tbb::flow_control& flow) -> Item* {
    if (std::optional<Item> item = next()) return &(in_flight[taken++ % tokens] = *std::move(item));
    flow.stop();
    return nullptr;
  };
  const auto second_stage = [&](Item* item) {
    work(*item);
    return item;
  };
  const auto last_stage = [&](Item* item) {
    finish(*item);
    *item = {};
  };
  using enum tbb::filter_mode;
  tbb::parallel_pipeline(tokens, tbb::make_filter<void, Item*>(serial_in_order, first_stage) &
                                     tbb::make_filter<Item*, Item*>(parallel, second_stage) &
                                     tbb::make_filter<Item*, void>(serial_in_order, last_stage));
}

}  // namespace cimc::inline support
