#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/verify/footprint.h"

namespace cimc::inline runtime {

/// The addresses of a memory that have been written. Only pages that are partly written have a bit
/// for each. Memories soon fill up, and then a footprint's hull answers for all its runs.
class WrittenSet {
 public:
  explicit WrittenSet(int64_t size);

  void add(const Footprint& footprint);
  void remove(Range addresses);
  std::optional<int64_t> find_unwritten(const Footprint& footprint) const;

 private:
  struct Page {
    uint64_t full_words = 0;  // A bit for each word.
    std::array<uint64_t, 64> words{};
  };
  static constexpr int32_t kEmpty = -1, kFull = -2;

  bool full(Range addresses) const;
  void add(Range addresses);
  Page& bits_of(int64_t page);

  std::vector<int32_t> pages_;  // kEmpty, kFull, or an index into `partial_`.
  std::vector<Page> partial_;
  std::vector<int32_t> unused_;  // Among `partial_`.
};

}  // namespace cimc::inline runtime
