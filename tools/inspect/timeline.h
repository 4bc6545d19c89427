#pragma once

// When and where things sit in the chip, as the dump and the report show it.

#include <cstdint>
#include <vector>

#include "tools/driver.h"

namespace cimc::inline tools {

/// A sub-operator's stay in one place of an array.
struct Stay {
  int64_t core = 0;
  Seat seat;
  Range cycles;  // From its first activation there to the end of its last.
  int64_t sweeps = 0;
};

/// By core, then by first use.
std::vector<Stay> array_stays(const CompiledModel& model);

/// When each piece is worked on, the loading of its weights aside.
class PieceTimes {
 public:
  explicit PieceTimes(const CompiledModel& model);
  Range cycles(Range pieces) const;

 private:
  std::vector<Range> cycles_;
};

}  // namespace cimc::inline tools
