#pragma once

// Walks the timed instructions of a program. Debug information is not verified, and code that is
// written by hand has none, so every look-up here allows for its absence.

#include <cstdint>
#include <string>

#include "machine/format/program.h"
#include "runtime/timing/timing.h"

namespace cimc::inline tools {

inline constexpr int64_t kNoLayer = -1;

inline const DebugInfo::Piece* piece_of(const DebugInfo& debug, const Instruction& instruction) {
  if (!Range{0, std::ssize(debug.pieces)}.contains(instruction.piece)) return nullptr;
  const DebugInfo::Piece& piece = debug.pieces[instruction.piece];
  return Range{0, std::ssize(debug.layers)}.contains(piece.layer) ? &piece : nullptr;
}

inline std::string layer_name(const DebugInfo& debug, int64_t layer) {
  return Range{0, std::ssize(debug.layers)}.contains(layer) ? debug.layers[layer].name : "";
}

/// Weights move ahead of the work that needs them.
inline bool moves_weights(EngineId engine) {
  return unit_of(engine) == Unit::kLoad || unit_of(engine) == Unit::kWrite;
}

struct TimedInstruction {
  const Instruction& instruction;
  int64_t segment = 0;
  EngineId engine = 0;
  int64_t index = 0, layer = kNoLayer;
  TimeSpan span;
};

/// Visits one engine's instructions in order, through all segments.
template <class Visit>
void for_each_instruction(const Program& program, const ProgramCode& code, const Timing& timing,
                          EngineId engine, Visit visit) {
  for (int64_t segment = 0; segment < std::ssize(code); ++segment) {
    if (engine >= std::ssize(code[segment].queues)) continue;
    const std::vector<Instruction>& queue = code[segment].queues[engine];
    for (int64_t i = 0; i < std::ssize(queue); ++i) {
      const DebugInfo::Piece* piece = piece_of(program.debug, queue[i]);
      visit(TimedInstruction{queue[i], segment, engine, i, piece ? piece->layer : kNoLayer,
                             timing.spans[segment][engine][i]});
    }
  }
}

/// The same, one engine after another.
template <class Visit>
void for_each_instruction(const Program& program, const ProgramCode& code, const Timing& timing,
                          Visit visit) {
  for (EngineId engine = 0; engine < engine_count(program.target.cores.count); ++engine) {
    for_each_instruction(program, code, timing, engine, visit);
  }
}

}  // namespace cimc::inline tools
