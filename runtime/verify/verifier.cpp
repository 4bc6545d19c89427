// Walks the instructions in one order that honours the waits. If no two accesses race, all such
// orders give the same values, so what holds in this one holds under any timing.

#include "runtime/verify/verifier.h"

#include <optional>

#include "machine/asm/assembly.h"
#include "machine/target/target_checks.h"
#include "runtime/schedule/order.h"
#include "runtime/verify/access_history.h"
#include "runtime/verify/accesses.h"
#include "runtime/verify/check_code.h"
#include "runtime/verify/check_tables.h"
#include "runtime/verify/clocks.h"
#include "runtime/verify/seating.h"
#include "runtime/verify/violation.h"
#include "runtime/verify/written_set.h"
#include "support/error.h"

namespace cimc::inline runtime {
namespace {

constexpr int64_t kMaxUnorderedAccesses = 1 << 24;

struct Memory {
  Memory(std::string_view name, int64_t size, bool starts_undefined)
      : name(name), size(size), history(size) {
    if (starts_undefined) written.emplace(size);
  }

  std::string_view name;
  int64_t size;
  AccessHistory history;
  std::optional<WrittenSet> written;
};

/// What the chip holds when a segment starts.
struct HeldWeights {
  WrittenSet buffer;
  Seating arrays;
};

std::string_view verb(bool writes) { return writes ? "writes" : "reads"; }

Place place_of(const ExecutionOrder& order, EngineId engine) {
  return {static_cast<int32_t>(engine), static_cast<int32_t>(order.cursor(engine).index())};
}

/// Follows the waits from a stuck engine, to one that has finished or until they close a circle.
[[noreturn]] void report_deadlock(const std::vector<Queue>& queues, const ExecutionOrder& order,
                                  EngineId stuck) {
  for (int64_t i = 0; i < order.engines(); ++i) {
    const Wait wait = order.blocker(stuck).value();
    if (const Cursor& awaited = order.cursor(wait.engine); awaited.done()) {
      violate("deadlock: {} waits for {} to finish {} instructions, but it has {}",
              describe(queues, place_of(order, stuck)), engine_name(wait.engine), wait.count,
              awaited.index());
    }
    stuck = wait.engine;
  }
  std::string circle;
  EngineId engine = stuck;
  do {
    circle += describe(queues, place_of(order, engine)) +
              (circle.empty() ? " waits for " : ", which waits for ");
    engine = order.blocker(engine).value().engine;
  } while (engine != stuck);
  violate("deadlock: {}{}", circle, engine_name(stuck));
}

class SegmentVerifier {
 public:
  SegmentVerifier(const Program& program, const Segment& segment, AccessLister& accesses,
                  HeldWeights weights)
      : program_(program),
        segment_(segment),
        accesses_(accesses),
        seating_(std::move(weights.arrays)) {
    const Target& target = program.target;
    memories_.emplace_back("DRAM", segment.dram_bytes, true);
    memories_.emplace_back("the SRAM", target.sram.bytes(), true);
    memories_.emplace_back("the weight buffer", target.weight_buffer.bytes(), false);
    memories_.back().written = std::move(weights.buffer);
    for (int64_t core = 0; core < target.cores.count; ++core) {
      memories_.emplace_back("the local buffer", target.local_bytes(), true);
      memories_.emplace_back("the accumulators", target.cores.accumulators, false);
      memories_.emplace_back("the arrays", target.cores.arrays, false);
    }
  }

  /// Gives what the segment leaves.
  HeldWeights run() && {
    WrittenSet& dram = *memory(Space::kDram).written;
    for (const Binding& input : segment_.inputs) dram.add(footprint_of(input));
    for (const Constant& constant : segment_.constants) {
      dram.add(Footprint(constant.address, std::ssize(constant.bytes)));
    }
    walk();
    for (const Binding& output : segment_.outputs) {
      if (const auto address = dram.find_unwritten(footprint_of(output))) {
        violate("nothing writes address {} of DRAM, in the output {:?}", *address,
                output.edge.tensor.name);
      }
    }
    return {*std::move(memory(Space::kWeightBuffer).written), std::move(seating_)};
  }

 private:
  Memory& memory(Space space, int64_t core = 0) {
    constexpr int64_t kOwnSpaces = 3;
    return memories_[static_cast<int64_t>(space) + (space < Space::kLocal ? 0 : kOwnSpaces * core)];
  }

  void walk() {
    const int64_t engines = engine_count(program_.target.cores.count);
    ExecutionOrder order(segment_.queues, engines, Turns::kUntilBlocked);
    Clocks clocks(segment_.queues, engines);
    // Forgetting takes about as long as one instruction of each engine.
    const int64_t period = std::max<int64_t>(4 * engines, 1024);
    for (int64_t until_forgetting = period; order.next();) {
      if (--until_forgetting == 0) {
        forget_before(clocks.forget_the_past(order));
        until_forgetting = period;
      }
      const Place place = place_of(order, order.engine());
      const Instruction& instruction = *order.cursor();
      within([&] { return describe(segment_.queues, place); },
             [&] { check(place, instruction, clocks.start(place, instruction.waits)); });
    }
    for (EngineId engine = 0; engine < engines; ++engine) {
      if (!order.cursor(engine).done()) report_deadlock(segment_.queues, order, engine);
    }
  }

  void forget_before(Clock horizon) {
    int64_t kept = 0;
    for (Memory& memory : memories_) kept += memory.history.forget_before(horizon);
    require(kept <= kMaxUnorderedAccesses,
            "too many accesses are not ordered against each other to be verified");
  }

  Footprint footprint_of(const Binding& binding) const {
    return {binding.address, binding_addresses(program_, binding).size()};
  }

  void check(Place place, const Instruction& instruction, Clock clock) {
    const int64_t core = core_of(place.engine);
    for (const Access& access : accesses_(instruction)) {
      check(place, clock, access, memory(access.space, core));
    }
    if (const auto* write = std::get_if<Write>(&instruction.operation)) {
      seating_.write(core, *write, {write->first, write->first + write->rows});
    } else if (const auto* mac = std::get_if<Mac>(&instruction.operation)) {
      seating_.require_seated(core, *mac);
    }
  }

  void check(Place place, Clock clock, const Access& access, Memory& memory) {
    const Range hull = access.footprint.hull();
    require(hull.end <= memory.size, "it {} {}..{} of {}, past the end at {}", verb(access.writes),
            hull.begin, hull.end, memory.name, memory.size);
    if (const auto race = memory.history.add(place, clock, access.footprint, access.writes)) {
      const std::string what = access.space == Space::kArrays
                                   ? fmt::format("array {}", race->address)
                                   : fmt::format("address {} of {}", race->address, memory.name);
      violate("it {} {}, which {} {}, and no semaphore orders the two", verb(access.writes), what,
              describe(segment_.queues, race->with), verb(race->writes));
    }
    if (!memory.written) return;
    if (access.writes) {
      memory.written->add(access.footprint);
    } else if (const auto address = memory.written->find_unwritten(access.footprint)) {
      const bool may_be_lost = program_.steady && access.space == Space::kWeightBuffer;
      violate("it reads address {} of {}, which nothing wrote before{}", *address, memory.name,
              may_be_lost ? ", or only the prologue while a segment overwrites it" : "");
    }
  }

  const Program& program_;
  const Segment& segment_;
  AccessLister& accesses_;
  Seating seating_;
  std::vector<Memory> memories_;  // By Space, with a core's own repeated for each core.
};

class ProgramVerifier {
 public:
  explicit ProgramVerifier(const Program& program)
      : program_(program),
        accesses_(program),
        held_{WrittenSet(program.target.weight_buffer.bytes()), Seating(program)} {}

  void run() {
    seat_preloads();
    each_segment([&](const Segment& segment) { check_code(program_, segment.queues); });
    if (!std::ranges::all_of(program_.prologue, &Queue::empty)) {
      within([] { return "the prologue"; }, [&] { run_prologue(); });
      each_segment([&](const Segment& segment) { drop_overwritten(segment.queues); });
    }
    each_segment([&](const Segment& segment) {
      SegmentVerifier(program_, segment, accesses_, held_).run();
    });
  }

 private:
  void each_segment(auto check) const {
    const std::vector<const Segment*> segments = segments_of(program_);
    if (segments.size() == 1) return check(*segments[0]);
    for (size_t i = 0; i < segments.size(); ++i) {
      within([&] { return fmt::format("segment {}", i); }, [&] { check(*segments[i]); });
    }
  }

  void seat_preloads() {
    for (const Preload& preload : program_.preloads) {
      const Range rows{0, program_.sub_operators[preload.seat.sub].rows.size()};
      require(!held_.arrays.write(preload.core, preload.seat, rows),
              "preload {} overlaps an earlier one in array {} of core {}",
              &preload - program_.preloads.data(), preload.seat.array, preload.core);
    }
  }

  void run_prologue() {
    require(program_.steady, "only a steady program has one");
    check_code(program_, program_.prologue);
    for (EngineId engine = 0; engine < std::ssize(program_.prologue); ++engine) {
      require(moves_weights(engine) || program_.prologue[engine].empty(),
              "it may only load and write, and has code for {}", engine_name(engine));
    }
    const Segment prologue{.queues = program_.prologue};
    held_ = SegmentVerifier(program_, prologue, accesses_, std::move(held_)).run();
  }

  /// What a segment overwrites is gone in the next run, if not in this one.
  void drop_overwritten(const std::vector<Queue>& queues) {
    const Range buffer{0, program_.target.weight_buffer.bytes()};
    const auto drop = [&](int64_t core, const Instruction& instruction) {
      for (const auto& [space, writes, footprint] : accesses_(instruction)) {
        if (writes && space == Space::kWeightBuffer) {
          held_.buffer.remove(intersect(footprint.hull(), buffer));
        }
      }
      if (const auto* write = std::get_if<Write>(&instruction.operation)) {
        held_.arrays.erase(core, *write, {write->first, write->first + write->rows});
      }
    };
    for (int32_t engine = 0; engine < std::ssize(queues); ++engine) {
      if (!moves_weights(engine)) continue;
      for (Cursor cursor(queues[engine]); !cursor.done(); cursor.next()) {
        within([&] { return describe(queues, {engine, static_cast<int32_t>(cursor.index())}); },
               [&] { drop(core_of(engine), *cursor); });
      }
    }
  }

  const Program& program_;
  AccessLister accesses_;
  HeldWeights held_;
};

}  // namespace

void verify(const Program& program, std::string_view where) {
  check_programmable(program.target);
  try {
    check_tables(program);
    check_length(program, where);
    ProgramVerifier(program).run();
  } catch (const Violation& violation) {
    throw Error(where, violation.what(),
                "correct the program, or report this if `cimc compile` wrote it");
  }
}

}  // namespace cimc::inline runtime
