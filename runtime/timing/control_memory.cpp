#include "runtime/timing/control_memory.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "machine/image/table_reads.h"

namespace cimc::inline runtime {
namespace {

/// Some twenty instructions. A page is also whole words and whole bursts.
constexpr int64_t kLeastPageBytes = 256;

/// Where only a part of the image can stay, the rest streams through one part in this many.
constexpr int64_t kStreamingShare = 8;

}  // namespace

ControlMemory::ControlMemory(const Program& program, const ProgramImage& image)
    : program_(program),
      image_(image),
      words_(image.prologue.directory.begin),  // The prologue comes last, and is no part of a run.
      page_words_(round_up(kLeastPageBytes, std::lcm(program.target.dram.burst_bytes, kWordBytes)) /
                  kWordBytes),
      pages_(ceil_div(words_, page_words_)),
      free_places_(std::max<int64_t>(program.target.control_bytes() / kWordBytes / page_words_, 1)),
      absent_(std::ssize(pages_)),
      place_in_reached_(engine_count(program.target.cores.count)) {
  if (program.steady || !program.target.array.rewritable) keep_most_read_pages();
}

Range ControlMemory::pages_of(Range words) const {
  if (words.empty()) return {};
  // Addresses have 32 bits, and such a division is several times as fast.
  const auto page = [&](int64_t word) { return uint32_t(word) / uint32_t(page_words_); };
  return {page(words.begin), page(words.end - 1) + 1};
}

void ControlMemory::for_each_need(EngineId engine, int64_t position, const Operation& operation,
                                  auto visit) const {
  for (const Range words : routine_->queues[engine].parts_of(position)) visit(words);
  for_each_table_read(program_, image_, operation, [&](TableRead read) { visit(read.words); });
}

/// Loops that stay need no room to stream through, however large they are.
void ControlMemory::keep_most_read_pages() {
  std::vector<int64_t> kept(pages_.size());
  std::iota(kept.begin(), kept.end(), 0);
  if (absent_ > free_places_) {
    std::vector<int64_t> uses(pages_.size());
    for (const auto& [segment, routine] : std::views::zip(segments_of(program_), image_.segments)) {
      routine_ = &routine;
      for (EngineId engine = 0; engine < std::ssize(segment->queues); ++engine) {
        int64_t position = 0;
        for_each_written(segment->queues[engine], [&](const Instruction& one, int64_t runs) {
          for_each_need(engine, position++, one.operation, [&](Range words) {
            const Range pages = pages_of(words);
            for (int64_t p = pages.begin; p < pages.end; ++p) uses[p] = std::max(uses[p], runs);
          });
        });
      }
    }
    std::ranges::stable_sort(kept, std::greater<>(), [&](int64_t page) { return uses[page]; });
    kept.resize(free_places_ - ceil_div(free_places_, kStreamingShare));
  }
  for (const int64_t page : kept) pages_[page].last_use = kKept;
  free_places_ -= std::ssize(kept);
  absent_ -= std::ssize(kept);
}

void ControlMemory::start_segment(const Segment& segment, const ProgramImage::Routine& routine) {
  routine_ = &routine;
  order_.emplace(segment.queues, std::ssize(place_in_reached_), Turns::kOneEach);
  has_instruction_ = false;
  need(image_.header);
  need(routine.directory);
}

void ControlMemory::need(Range words) {
  const Range pages = pages_of(words);
  for (int64_t number = pages.begin; number < pages.end; ++number) {
    Page& page = pages_[number];
    if (page.last_use >= stretch_) continue;
    if (page.last_use == kAbsent) {
      missing_.push_back(number);
    } else {
      page.last_use = stretch_;
      by_last_use_.splice(by_last_use_.end(), by_last_use_, page.place);
    }
  }
}

void ControlMemory::need_for_instruction() {
  const Cursor& cursor = order_->cursor();
  for_each_need(order_->engine(), cursor.position(), cursor->operation,
                [&](Range words) { need(words); });
}

void ControlMemory::pass_instruction() {
  const EngineId engine = order_->engine();
  int32_t& place = place_in_reached_[engine];
  if (place >= std::ssize(reached_) || reached_[place].engine != engine) {
    place = static_cast<int32_t>(reached_.size());
    reached_.push_back({engine});
  }
  reached_[place].count = order_->cursor().index() + 1;
}

Stretch ControlMemory::next() {
  if (missing_.empty() && std::exchange(has_instruction_, false)) {
    // Its pages are in use until it has finished. Those of one that needs more than there is room
    // for have streamed through, and do not come again.
    need_for_instruction();
    missing_.clear();
    pass_instruction();
  }
  while (missing_.empty()) {
    if (absent_ == 0 || !order_->next()) return {std::exchange(reached_, {})};
    need_for_instruction();
    has_instruction_ = !missing_.empty();
    if (!has_instruction_) pass_instruction();
  }
  if (!std::ranges::is_sorted(missing_, std::greater<>())) {
    std::ranges::sort(missing_, std::greater<>());
  }
  const int64_t page = missing_.back();
  while (!missing_.empty() && missing_.back() == page) missing_.pop_back();
  return {std::exchange(reached_, {}), fetch(page)};
}

Stretch::PageFetch ControlMemory::fetch(int64_t page) {
  Stretch::PageFetch fetch{.bytes = std::min(page_words_, words_ - page * page_words_) * kWordBytes,
                           .piece = has_instruction_ ? order_->cursor()->piece : 0};
  if (free_places_ > 0) {
    --free_places_;
    --absent_;
  } else {
    fetch.after_stretches = std::exchange(pages_[by_last_use_.front()].last_use, kAbsent) + 1;
    by_last_use_.pop_front();
  }
  pages_[page] = {++stretch_, by_last_use_.insert(by_last_use_.end(), page)};
  return fetch;
}

}  // namespace cimc::inline runtime
