#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "machine/format/program.h"

namespace cimc::inline runtime {

/// An instruction as it runs: `index` others of its engine come before it.
struct Place {
  int32_t engine = 0, index = 0;
};

/// Names one in a message: "instruction 3 of feed0 (`feed src=64 ...`)". They count from 1, as
/// waits do.
std::string describe(const std::vector<Queue>& queues, Place place);

/// Throws a Violation for all that is wrong with code as it is written: its loops, steps and rings,
/// and any number that leaves its range in some round. Cursors can walk code that passes. The
/// program must have passed `check_length`.
void check_code(const Program& program, const std::vector<Queue>& queues);

}  // namespace cimc::inline runtime
