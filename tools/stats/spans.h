#pragma once

// Walks the timed instructions of a program. Debug information is not verified, and code that is
// written by hand has none, so every look-up here allows for its absence.

#include <cstdint>
#include <string>

#include "machine/format/program.h"
#include "machine/isa/cursor.h"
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

struct TimedInstruction {
  const Instruction& instruction;
  int64_t segment = 0;
  EngineId engine = 0;
  int64_t index = 0, layer = kNoLayer;
  TimeSpan span;
};

/// Visits one engine's instructions in order, through all segments.
template <class Visit>
void for_each_instruction(const Program& program, const TimeSpans& spans, EngineId engine,
                          Visit visit) {
  for (int64_t number = 0; const Segment* segment : segments_of(program)) {
    if (engine < std::ssize(segment->queues)) {
      for (Cursor cursor(segment->queues[engine]); !cursor.done(); cursor.next()) {
        const DebugInfo::Piece* piece = piece_of(program.debug, *cursor);
        visit(TimedInstruction{*cursor, number, engine, cursor.index(),
                               piece ? piece->layer : kNoLayer,
                               spans[number][engine][cursor.index()]});
      }
    }
    ++number;
  }
}

/// The same, one engine after another.
template <class Visit>
void for_each_instruction(const Program& program, const TimeSpans& spans, Visit visit) {
  for (EngineId engine = 0; engine < engine_count(program.target.cores.count); ++engine) {
    for_each_instruction(program, spans, engine, visit);
  }
}

}  // namespace cimc::inline tools
