// Walks the instructions in one order that honours the waits. If no two accesses race, all such
// orders give the same values, so what holds in this one holds under any timing.

#include "runtime/verify/verifier.h"

#include <optional>

#include "machine/target/target_checks.h"
#include "runtime/verify/access_history.h"
#include "runtime/verify/accesses.h"
#include "runtime/verify/check_tables.h"
#include "runtime/verify/clocks.h"
#include "runtime/verify/seating.h"
#include "runtime/verify/violation.h"
#include "runtime/verify/written_set.h"
#include "support/error.h"

namespace cimc::inline runtime {
namespace {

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

std::string_view verb(bool writes) { return writes ? "writes" : "reads"; }

class SegmentVerifier {
 public:
  SegmentVerifier(const Program& program, const Segment& segment, const SegmentCode& code,
                  AccessLister& accesses, Seating& seating)
      : program_(program), segment_(segment), code_(code), accesses_(accesses), seating_(seating) {
    const Target& target = program.target;
    memories_.emplace_back("DRAM", segment.dram_bytes, true);
    memories_.emplace_back("the SRAM", target.sram.bytes(), true);
    memories_.emplace_back("the weight buffer", target.weight_buffer.bytes(), true);
    for (int64_t core = 0; core < target.cores.count; ++core) {
      memories_.emplace_back("the local buffer", target.local_bytes(), true);
      memories_.emplace_back("the accumulators", target.cores.accumulators, false);
      memories_.emplace_back("the arrays", target.cores.arrays, false);
    }
  }

  void run() {
    WrittenSet& dram = *memory(Space::kDram).written;
    for (const Binding& input : segment_.inputs) dram.add(footprint_of(input));
    for (const Constant& constant : segment_.constants) {
      dram.add({constant.address, std::ssize(constant.bytes)});
    }
    Clocks clocks(code_);
    for (size_t i = 0; i < code_.order.size(); ++i) {
      prefetch(i);
      const SegmentCode::Place place = code_.order[i];
      within([&] { return describe(code_, place); }, [&] { check(place, clocks.start(place)); });
    }
    for (const Binding& output : segment_.outputs) {
      if (const auto address = dram.find_unwritten(footprint_of(output))) {
        violate("nothing writes address {} of DRAM, in the output {:?}", *address,
                output.edge.tensor.name);
      }
    }
  }

 private:
  Memory& memory(Space space, int64_t core = 0) {
    constexpr int64_t kOwnSpaces = 3;
    return memories_[static_cast<int64_t>(space) + (space < Space::kLocal ? 0 : kOwnSpaces * core)];
  }

  /// The order hops between hundreds of queues, which is more than the host's prefetcher follows.
  void prefetch(size_t now) const {
    constexpr size_t kAhead = 4, kCacheLine = 64;
    if (now + 2 * kAhead >= code_.order.size()) return;
    const auto at = [&](size_t i) {
      return &code_.queues[code_.order[i].engine][code_.order[i].index];
    };
    for (size_t byte = 0; byte < sizeof(Instruction) + kCacheLine; byte += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const char*>(at(now + 2 * kAhead)) + byte);
    }
    __builtin_prefetch(at(now + kAhead)->waits.data());
  }

  Footprint footprint_of(const Binding& binding) const {
    return {binding.address, binding_addresses(program_, binding).size()};
  }

  void check(SegmentCode::Place place, Clock clock) {
    const Instruction& instruction = code_.queues[place.engine][place.index];
    const int64_t core = core_of(place.engine);
    for (const Access& access : accesses_(place.engine, instruction)) {
      check(place, clock, access, memory(access.space, core));
    }
    if (const auto* write = std::get_if<Write>(&instruction.operation)) {
      seating_.write(core, *write, {write->first, write->first + write->rows});
    } else if (const auto* mac = std::get_if<Mac>(&instruction.operation)) {
      seating_.require_seated(core, *mac);
    }
  }

  void check(SegmentCode::Place place, Clock clock, const Access& access, Memory& memory) {
    const Range hull = access.footprint.hull();
    require(hull.end <= memory.size, "it {} {}..{} of {}, past the end at {}", verb(access.writes),
            hull.begin, hull.end, memory.name, memory.size);
    if (const auto race = memory.history.add(place, clock, access.footprint, access.writes)) {
      const std::string what = access.space == Space::kArrays
                                   ? fmt::format("array {}", race->address)
                                   : fmt::format("address {} of {}", race->address, memory.name);
      violate("it {} {}, which {} {}, and no semaphore orders the two", verb(access.writes), what,
              describe(code_, race->with), verb(race->writes));
    }
    if (!memory.written) return;
    if (access.writes) {
      memory.written->add(access.footprint);
    } else if (const auto address = memory.written->find_unwritten(access.footprint)) {
      violate("it reads address {} of {}, which nothing wrote before", *address, memory.name);
    }
  }

  const Program& program_;
  const Segment& segment_;
  const SegmentCode& code_;
  AccessLister& accesses_;
  Seating& seating_;
  std::vector<Memory> memories_;  // By Space, with a core's own repeated for each core.
};

Seating seat_preloads(const Program& program) {
  Seating seating(program);
  for (const Preload& preload : program.preloads) {
    const Range rows{0, program.sub_operators[preload.seat.sub].rows.size()};
    require(!seating.write(preload.core, preload.seat, rows),
            "preload {} overlaps an earlier one in array {} of core {}",
            &preload - program.preloads.data(), preload.seat.array, preload.core);
  }
  return seating;
}

void check_code(const Program& program, const ProgramCode& code) {
  AccessLister accesses(program);
  Seating preloaded = seat_preloads(program);  // Only a target without preloads has Writes.
  size_t index = 0;
  for (const auto& step : program.steps) {
    const auto* segment = std::get_if<Segment>(&step);
    if (!segment) continue;
    Seating empty(program);
    Seating& seating = program.target.array.rewritable ? empty : preloaded;
    const auto run = [&] {
      SegmentVerifier(program, *segment, code[index], accesses, seating).run();
    };
    if (code.size() == 1) {
      run();
    } else {
      within([&] { return fmt::format("segment {}", index); }, run);
    }
    ++index;
  }
}

}  // namespace

ProgramCode verify(const Program& program, std::string_view where) {
  check_programmable(program.target);
  try {
    check_tables(program);
    ProgramCode code = order_code(program, where);
    check_code(program, code);
    return code;
  } catch (const Violation& violation) {
    throw Error(where, violation.what(),
                "correct the program, or report this if `cimc compile` wrote it");
  }
}

}  // namespace cimc::inline runtime
