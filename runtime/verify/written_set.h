#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/verify/footprint.h"

namespace cimc::inline runtime {

/// The addresses of a memory that have been written. Memories soon fill up, and then a footprint's
/// hull answers for all its runs.
class WrittenSet {
 public:
  explicit WrittenSet(int64_t size);

  void add(const Footprint& footprint);
  std::optional<int64_t> find_unwritten(const Footprint& footprint) const;

 private:
  bool full(Range addresses) const;

  std::vector<uint64_t> bits_;        // One for each address.
  std::vector<uint64_t> full_words_;  // One bit for each word of `bits_`.
};

}  // namespace cimc::inline runtime
