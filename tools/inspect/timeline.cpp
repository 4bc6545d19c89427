#include "tools/inspect/timeline.h"

#include <array>
#include <cmath>
#include <map>

#include "tools/stats/spans.h"

namespace cimc::inline tools {
namespace {

Range whole_cycles(TimeSpan span) { return {std::llround(span.start), std::llround(span.end)}; }

}  // namespace

std::vector<Stay> array_stays(const CompiledModel& model) {
  std::vector<Stay> stays;
  for (int64_t core = 0; core < model.program().target.cores.count; ++core) {
    std::map<std::array<int64_t, 4>, size_t> index;
    const auto add = [&](const TimedInstruction& timed) {
      const Seat& seat = std::get<Mac>(timed.instruction.operation);
      const auto [entry, fresh] =
          index.try_emplace({seat.sub, seat.array, seat.row, seat.col}, stays.size());
      Stay& stay = fresh ? stays.emplace_back(core, seat) : stays[entry->second];
      stay.cycles = hull(stay.cycles, whole_cycles(timed.span));
      ++stay.sweeps;
    };
    for_each_instruction(model.program(), model.spans(), engine_id(Unit::kArray, core), add);
  }
  return stays;
}

PieceTimes::PieceTimes(const CompiledModel& model) : cycles_(model.program().debug.pieces.size()) {
  for_each_instruction(model.program(), model.spans(), [&](const TimedInstruction& t) {
    if (t.layer == kNoLayer || moves_weights(t.engine)) return;
    cycles_[t.instruction.piece] = hull(cycles_[t.instruction.piece], whole_cycles(t.span));
  });
}

Range PieceTimes::cycles(Range pieces) const {
  pieces = intersect(pieces, {0, std::ssize(cycles_)});
  Range all;
  for (int64_t i = pieces.begin; i < pieces.end; ++i) all = hull(all, cycles_[i]);
  return all;
}

}  // namespace cimc::inline tools
