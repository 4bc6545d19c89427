#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "machine/format/program.h"

namespace cimc::inline runtime {

/// A segment's code with its loops unrolled.
struct SegmentCode {
  struct Place {
    int32_t engine = 0, index = 0;
  };
  std::vector<std::vector<Instruction>> queues;  // By engine.
  /// Every instruction once, in an order that honours all waits. It follows the pieces where it
  /// can, so that data is used while the host's caches still hold it.
  std::vector<Place> order;
};

/// Names an instruction in a message: "instruction 3 of feed0 (`feed src=64 ...`)". They count from
/// 1, as waits do.
std::string describe(const SegmentCode& code, SegmentCode::Place place);

/// The code of each Segment among a program's steps, in order.
using ProgramCode = std::vector<SegmentCode>;

/// Refuses a program that has too many instructions or waits, without unrolling it.
void check_length(const Program& program, std::string_view where);

/// Unrolls and orders the code. Refuses a deadlock or too much code, but checks nothing else.
ProgramCode order_code(const Program& program, std::string_view where);

/// The same, but also refuses a program that has an inconsistent table, leaves a memory, reads what
/// nothing wrote, or makes two accesses to one place, one of them a write, that no semaphore
/// orders. The simulator checks nothing again.
ProgramCode verify(const Program& program, std::string_view where);

}  // namespace cimc::inline runtime
