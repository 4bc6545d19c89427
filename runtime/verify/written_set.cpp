#include "runtime/verify/written_set.h"

namespace cimc::inline runtime {
namespace {

constexpr uint64_t kAll = ~uint64_t{0};

/// Calls `visit(word, mask)` for each word that holds some of `bits`, until it returns false.
bool all_words(Range bits, auto visit) {
  if (bits.empty()) return true;
  const int64_t last = (bits.end - 1) >> 6;
  uint64_t mask = kAll << (bits.begin & 63);
  for (int64_t word = bits.begin >> 6; word < last; ++word, mask = kAll) {
    if (!visit(word, mask)) return false;
  }
  return visit(last, mask & (kAll >> (-bits.end & 63)));
}

bool all_set(const std::vector<uint64_t>& words, Range bits) {
  return all_words(bits, [&](int64_t word, uint64_t mask) { return (~words[word] & mask) == 0; });
}

}  // namespace

WrittenSet::WrittenSet(int64_t size)
    : bits_(ceil_div(size, 64)), full_words_(ceil_div(std::ssize(bits_), 64)) {}

bool WrittenSet::full(Range addresses) const {
  const Range words{ceil_div(addresses.begin, 64), addresses.end / 64};
  if (words.empty()) return all_set(bits_, addresses);
  return all_set(full_words_, words) && all_set(bits_, {addresses.begin, words.begin * 64}) &&
         all_set(bits_, {words.end * 64, addresses.end});
}

void WrittenSet::add(const Footprint& footprint) {
  if (full(footprint.hull())) return;
  footprint.all_runs([&](Range run) {
    return all_words(run, [&](int64_t word, uint64_t mask) {
      if ((bits_[word] |= mask) == kAll) full_words_[word >> 6] |= uint64_t{1} << (word & 63);
      return true;
    });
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
