#include "backend/emit/line_state.h"

#include <utility>

namespace cimc::inline backend {

void LineState::begin_pass(Range images, Range rows) {
  images_ = images;
  bands_.clear();
  if (whole != kNoBuffer) {
    image_rows_ = extent.rows;
    bands_.push_back({{0, extent.rows}, whole});
    return;
  }
  image_rows_ = rows.size();
  origin_col_ = cols.begin;
  origin_channel_ = channels.begin;
  fetched_.assign(images.size(), 0);
  first_wanted_ = 0;
  live_ = {};
  if (passing != kNoBuffer) return;
  bands_.push_back({rows, ring, ring_end_ - rows.begin});
  ring_end_ += images.size() * rows.size();
}

void LineState::begin_step(const RowStep& step) {
  const auto& [made, live] = step;
  // A strip may leave out the reader that would have fetched some rows in an earlier step.
  const Range found = std::exchange(live_, live);
  first_wanted_ = found.empty() ? made.begin : found.begin;
  if (passing == kNoBuffer) return;
  // A reader looks back as far as the previous step left rows alive, and no further.
  std::erase_if(bands_, [&](const Band& band) {
    return band.buffer == passing || band.rows.end <= found.begin;
  });

  const int64_t cut = live.empty() ? made.end : std::max(made.begin, live.begin);
  if (made.begin < cut) bands_.push_back({{made.begin, cut}, passing, -made.begin});
  if (cut == made.end) return;
  if (!bands_.empty() && bands_.back().buffer == ring && bands_.back().rows.end == cut) {
    bands_.back().rows.end = made.end;
  } else {
    bands_.push_back({{cut, made.end}, ring, ring_end_ - cut});
  }
  ring_end_ += made.end - cut;
}

Range LineState::take_missing(int64_t image, int64_t end) {
  int64_t& fetched = fetched_[image - images_.begin];
  const Range missing{std::max(fetched, first_wanted_ - (is_pipelined ? image * extent.rows : 0)),
                      end};
  fetched = std::max(fetched, end);
  return missing;
}

}  // namespace cimc::inline backend
