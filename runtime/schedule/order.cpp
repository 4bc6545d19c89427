#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <queue>

#include "machine/asm/assembly.h"
#include "machine/isa/limits.h"
#include "runtime/schedule/semaphores.h"
#include "runtime/verify/verifier.h"
#include "support/error.h"

namespace cimc::inline runtime {
namespace {

void check_waits(const SegmentCode& code, std::string_view where) {
  for (int32_t engine = 0; engine < std::ssize(code.queues); ++engine) {
    for (int32_t index = 0; index < std::ssize(code.queues[engine]); ++index) {
      for (const Wait& wait : code.queues[engine][index].waits) {
        const bool exists = wait.engine >= 0 && wait.engine < std::ssize(code.queues);
        const int64_t length = exists ? std::ssize(code.queues[wait.engine]) : 0;
        if (exists && wait.count >= 0 && wait.count <= length) continue;
        throw Error(
            where,
            fmt::format("deadlock: {} waits for {} to finish {} instructions, but it has {}",
                        describe(code, {engine, index}), engine_name(wait.engine), wait.count,
                        length),
            "wait for a count that an engine of the target reaches");
      }
    }
  }
}

/// Follows the waits from a stuck engine until they close a circle.
[[noreturn]] void report_deadlock(const SegmentCode& code, const Semaphores& done, EngineId stuck,
                                  std::string_view where) {
  const auto blocker = [&](EngineId engine) {
    const auto& waits = code.queues[engine][done.count(engine)].waits;
    return std::ranges::find_if(waits, [&](Wait w) { return done.count(w.engine) < w.count; })
        ->engine;
  };
  for (size_t i = 0; i < code.queues.size(); ++i) stuck = blocker(stuck);
  std::string circle;
  EngineId engine = stuck;
  do {
    const SegmentCode::Place place{static_cast<int32_t>(engine),
                                   static_cast<int32_t>(done.count(engine))};
    circle += describe(code, place) + (circle.empty() ? " waits for " : ", which waits for ");
    engine = blocker(engine);
  } while (engine != stuck);
  throw Error(where, fmt::format("deadlock: {}{}", circle, engine_name(stuck)),
              "remove or lower one of these waits");
}

/// Of all instructions that can run, always takes one of the lowest piece.
void sort_instructions(SegmentCode& code, std::string_view where) {
  using Ready = std::pair<int64_t, EngineId>;
  std::priority_queue<Ready, std::vector<Ready>, std::greater<>> ready;
  Semaphores done(code.queues.size());
  const auto next_piece = [&](EngineId engine) -> std::optional<int64_t> {
    const auto& queue = code.queues[engine];
    if (done.count(engine) == std::ssize(queue)) return std::nullopt;
    const Instruction& next = queue[done.count(engine)];
    return done.pass(engine, next.waits) ? std::optional(next.piece) : std::nullopt;
  };
  const auto offer = [&](EngineId engine) {
    if (const auto piece = next_piece(engine)) ready.emplace(*piece, engine);
  };

  size_t total = 0;
  for (EngineId engine = 0; engine < std::ssize(code.queues); ++engine) {
    total += code.queues[engine].size();
    offer(engine);
  }
  code.order.reserve(total);
  std::vector<EngineId> woken;
  while (!ready.empty()) {
    const EngineId engine = ready.top().second;
    ready.pop();
    code.order.emplace_back(engine, done.count(engine));
    woken.assign(1, engine);
    done.signal(engine, woken);
    std::ranges::for_each(woken, offer);
  }
  for (EngineId engine = 0; engine < std::ssize(code.queues); ++engine) {
    if (done.count(engine) < std::ssize(code.queues[engine])) {
      report_deadlock(code, done, engine, where);
    }
  }
}

}  // namespace

void check_length(const Program& program, std::string_view where) {
  double instructions = 0, waits = 0;  // Loop counts may be anything, and these cannot overflow.
  for (const auto& step : program.steps) {
    const auto* segment = std::get_if<Segment>(&step);
    if (!segment) continue;
    for (const Queue& queue : segment->queues) {
      for (const Loop& loop : queue) {
        const auto rounds = static_cast<double>(loop.count);
        instructions += rounds * static_cast<double>(loop.body.size());
        for (const Instruction& instruction : loop.body) {
          waits += rounds * static_cast<double>(instruction.waits.size());
        }
      }
    }
  }
  if (instructions <= kMaxInstructions && waits <= kMaxWaits) return;
  throw Error(where,
              fmt::format("the program runs {:.0f} instructions with {:.0f} waits, and the limits "
                          "are {} and {}",
                          instructions, waits, kMaxInstructions, kMaxWaits),
              "use a smaller batch or input, or a target with larger memories");
}

std::string describe(const SegmentCode& code, SegmentCode::Place place) {
  return fmt::format("instruction {} of {} (`{}`)", place.index + 1, engine_name(place.engine),
                     to_text(code.queues[place.engine][place.index]));
}

ProgramCode order_code(const Program& program, std::string_view where) {
  check_length(program, where);
  const size_t engines = engine_count(program.target.cores.count);
  ProgramCode program_code;
  for (const auto& step : program.steps) {
    const auto* segment = std::get_if<Segment>(&step);
    if (!segment) continue;
    ensure(segment->queues.size() <= engines, "a segment has more queues than engines");
    SegmentCode& code = program_code.emplace_back();
    code.queues.resize(engines);
    std::ranges::transform(segment->queues, code.queues.begin(), unroll);
    check_waits(code, where);
    sort_instructions(code, where);
  }
  return program_code;
}

}  // namespace cimc::inline runtime
