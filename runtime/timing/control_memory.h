#pragma once

// Which pages of a program's image are fetched, and in what order. docs/isa.md gives the rules.

#include <cstdint>
#include <list>
#include <optional>
#include <vector>

#include "machine/image/image.h"
#include "runtime/schedule/order.h"

namespace cimc::inline runtime {

/// The instructions that come, in the order of need, between one page's fetch and the next.
/// Stretch `n` follows the program's first `n` fetches.
struct Stretch {
  struct PageFetch {
    int64_t bytes = 0;
    int64_t piece = 0;            // Of the instruction that asks for it.
    int64_t after_stretches = 0;  // This many must have finished, to free its place.
  };

  std::vector<Wait> reached;       // The count at its end, of each engine that has a part in it.
  std::optional<PageFetch> fetch;  // That ends it. A segment's last stretch has none.
};

/// Follows the control memory's contents along the order of need, which does not depend on time.
class ControlMemory {
 public:
  ControlMemory(const Program& program, const ProgramImage& image);

  void start_segment(const Segment& segment, const ProgramImage::Routine& routine);

  /// The number of the stretch that next() will give.
  int64_t stretch() const { return stretch_; }
  Stretch next();

 private:
  static constexpr int64_t kAbsent = -1, kKept = INT64_MAX;

  struct Page {
    int64_t last_use = kAbsent;  // A stretch.
    std::list<int64_t>::iterator place;
  };

  Range pages_of(Range words) const;
  void for_each_need(EngineId engine, int64_t position, const Operation& operation,
                     auto visit) const;
  void keep_most_read_pages();
  void need(Range words);
  void need_for_instruction();
  void pass_instruction();
  Stretch::PageFetch fetch(int64_t page);

  const Program& program_;
  const ProgramImage& image_;
  int64_t words_, page_words_;
  std::vector<Page> pages_;
  int64_t free_places_, absent_;
  std::list<int64_t> by_last_use_;  // The pages that are there and may go.
  int64_t stretch_ = 0;

  const ProgramImage::Routine* routine_ = nullptr;
  std::optional<ExecutionOrder> order_;
  bool has_instruction_ = false;  // That is held up by the pages in `missing_`.
  std::vector<int64_t> missing_;  // Last first.
  std::vector<Wait> reached_;
  std::vector<int32_t> place_in_reached_;  // By engine. It may be stale.
};

}  // namespace cimc::inline runtime
