#pragma once

#include <cstdint>
#include <vector>

#include "machine/cost/cost.h"
#include "machine/format/program.h"
#include "runtime/verify/verifier.h"

namespace cimc::inline runtime {

/// When one instruction ran, in cycles from the program's start.
struct TimeSpan {
  double start = 0, end = 0;  // Without the DRAM's latency.
};

struct Timing {
  int64_t cycles = 0;
  Events events;
  std::vector<Events> layer_events;  // By the layer of each instruction's piece.
  std::vector<std::vector<std::vector<TimeSpan>>> spans;  // By segment, engine and instruction.
};

/// Times a program. That does not depend on data, so it reads no weights.
Timing time_program(const Program& program, const ProgramCode& code);

/// The same for the compiler's candidates, which have no loops yet. It times their code in place,
/// which is twice as fast, and trusts their waits.
Timing time_straight_code(const Program& program);

}  // namespace cimc::inline runtime
