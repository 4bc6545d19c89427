#include "runtime/verify/written_set.h"

namespace cimc::inline runtime {
namespace {

constexpr uint64_t kAll = ~uint64_t{0};
constexpr int kPageBits = 12;
constexpr int64_t kPageSize = 1 << kPageBits;

/// The bits of a word from `begin` to `end`, which are less than 64 and at most 64.
uint64_t mask_of(int64_t begin, int64_t end) {
  return begin < end ? kAll << begin & kAll >> (64 - end) : 0;
}

/// Calls `visit(word, mask)` for each word that holds some of `bits`.
void each_word(Range bits, auto visit) {
  for (int64_t word = bits.begin >> 6; word << 6 < bits.end; ++word) {
    const Range own = intersect(bits.shifted(-(word << 6)), {0, 64});
    visit(word, mask_of(own.begin, own.end));
  }
}

/// Calls `visit(page, its own addresses)` for each page of `addresses`, until it returns false.
bool all_pages(Range addresses, auto visit) {
  if (addresses.empty()) return true;
  for (int64_t page = addresses.begin >> kPageBits; page << kPageBits < addresses.end; ++page) {
    if (!visit(page, intersect(addresses.shifted(-(page << kPageBits)), {0, kPageSize}))) {
      return false;
    }
  }
  return true;
}

}  // namespace

WrittenSet::WrittenSet(int64_t size) : pages_(ceil_div(size, kPageSize), kEmpty) {}

bool WrittenSet::full(Range addresses) const {
  return all_pages(addresses, [&](int64_t number, Range bits) {
    if (pages_[number] < 0) return pages_[number] == kFull;
    const Page& page = partial_[pages_[number]];
    const int64_t first = bits.begin >> 6, last = (bits.end - 1) >> 6;
    const uint64_t head = kAll << (bits.begin & 63), tail = kAll >> (-bits.end & 63);
    if (first == last) return (~page.words[first] & head & tail) == 0;
    return ((~page.words[first] & head) | (~page.words[last] & tail) |
            (~page.full_words & mask_of(first + 1, last))) == 0;
  });
}

WrittenSet::Page& WrittenSet::bits_of(int64_t page) {
  int32_t& index = pages_[page];
  if (index >= 0) return partial_[index];
  if (unused_.empty()) {
    unused_.push_back(static_cast<int32_t>(partial_.size()));
    partial_.emplace_back();
  }
  Page& bits = partial_[unused_.back()];
  bits.full_words = index == kFull ? kAll : 0;
  bits.words.fill(bits.full_words);
  index = unused_.back();
  unused_.pop_back();
  return bits;
}

void WrittenSet::add(Range addresses) {
  all_pages(addresses, [&](int64_t number, Range bits) {
    if (pages_[number] == kFull) return true;
    if (bits.size() < kPageSize) {
      Page& page = bits_of(number);
      each_word(bits, [&](int64_t word, uint64_t mask) {
        if ((page.words[word] |= mask) == kAll) page.full_words |= uint64_t{1} << word;
      });
      if (page.full_words != kAll) return true;
    }
    if (pages_[number] >= 0) unused_.push_back(pages_[number]);
    pages_[number] = kFull;
    return true;
  });
}

void WrittenSet::add(const Footprint& footprint) {
  if (full(footprint.hull())) return;
  footprint.all_runs([&](Range run) {
    add(run);
    return true;
  });
}

void WrittenSet::remove(Range addresses) {
  all_pages(addresses, [&](int64_t number, Range bits) {
    if (pages_[number] == kEmpty) return true;
    Page& page = bits_of(number);
    each_word(bits, [&](int64_t word, uint64_t mask) {
      page.words[word] &= ~mask;
      page.full_words &= ~(uint64_t{1} << word);
    });
    return true;
  });
}

std::optional<int64_t> WrittenSet::find_unwritten(const Footprint& footprint) const {
  Range run = footprint.hull();
  if (full(run) || footprint.all_runs([&](Range next) { return full(run = next); })) {
    return std::nullopt;
  }
  while (full({run.begin, run.begin + 1})) ++run.begin;
  return run.begin;
}

}  // namespace cimc::inline runtime
