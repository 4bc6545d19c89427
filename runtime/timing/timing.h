#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "machine/cost/cost.h"
#include "machine/format/program.h"

namespace cimc::inline runtime {

/// When one instruction ran, in cycles from the program's start.
struct TimeSpan {
  double start = 0, end = 0;  // Without the DRAM's latency.
};

/// When the instructions of a layer, or of several, ran.
struct Activity {
  /// Weights move ahead of this, and a last store may linger while the next layers are at work.
  double start = std::numeric_limits<double>::infinity(), end = 0;
  std::vector<double> busy;  // By engine. Idle ones at the end are left out.

  void add(EngineId engine, TimeSpan span);
  void add(const Activity& other);
  /// On the busiest core.
  double busiest(Unit unit) const;
};

struct Timing {
  int64_t cycles = 0;
  Events events;
  int64_t code_bytes = 0;  // Of the image whose fetch was timed.
  Activity activity;
  std::vector<Events> layer_events;  // By the layer of each instruction's piece.
  std::vector<Activity> layer_activity;
};

/// By segment, engine and instruction.
using TimeSpans = std::vector<std::vector<std::vector<TimeSpan>>>;

/// Times one run of a program, the fetch of its image included. That does not depend on data, so it
/// needs no weights. The program need not be verified, but its indices and waits are trusted. Only
/// `spans`, if it is given, grows with the instructions that run.
Timing time_program(const Program& program, TimeSpans* spans = nullptr);

}  // namespace cimc::inline runtime
