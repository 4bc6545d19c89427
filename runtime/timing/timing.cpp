#include "runtime/timing/timing.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <ranges>
#include <utility>

#include "machine/cost/instruction_cost.h"
#include "machine/image/table_reads.h"
#include "machine/isa/cursor.h"
#include "runtime/schedule/semaphores.h"
#include "runtime/timing/image_fetcher.h"
#include "runtime/timing/port.h"
#include "support/error.h"

namespace cimc::inline runtime {
namespace {

/// What all segments of one run share. Its `timing` has one more layer, for code without pieces.
struct Run {
  explicit Run(const Program& source)
      : program(source), image(build_image(source)), costs(source), control(source, image) {
    timing.layer_events.resize(program.layers.size() + 1);
    timing.layer_activity.resize(program.layers.size() + 1);
  }

  int64_t layer_of(int64_t piece) const {
    const std::vector<DebugInfo::Piece>& pieces = program.debug.pieces;
    return pieces.empty() ? std::ssize(program.layers) : pieces.at(piece).layer;
  }

  /// The sequencers read each word of code whenever they pass it.
  void count_code_reads(const Segment& segment, const ProgramImage::Routine& routine) {
    for (const auto& [queue, code] : std::views::zip(segment.queues, routine.queues)) {
      for_each_written(
          queue, [&, next = code.words_read.begin()](const Instruction& one, int64_t) mutable {
            timing.layer_events.at(layer_of(one.piece)).control_bytes += *next++ * kWordBytes;
          });
    }
  }

  const Program& program;
  ProgramImage image;
  CostRules costs;
  ControlMemory control;
  Timing timing;
};

/// Runs one segment from event to event.
class Timeline {
 public:
  Timeline(Run& run, const Segment& segment, std::vector<std::vector<TimeSpan>>* spans)
      : run_(run),
        target_(run.program.target),
        engines_(engine_count(target_.cores.count)),
        cursors_(cursors_of(segment.queues, engines_)),
        states_(engines_),
        spans_(spans),
        semaphores_(engines_),
        fetcher_(run.control, engines_),
        dram_(target_.dram.bytes_per_cycle),
        sram_(target_.sram.bytes_per_cycle),
        drain_(target_.weight_buffer.bytes_per_cycle),
        now_(static_cast<double>(run.timing.cycles)) {}

  /// Gives the time at which the last instruction completes.
  double run() {
    for (EngineId engine = 0; engine < engines_; ++engine) idle_.push_back(engine);
    do {
      for (const EngineId engine : idle_) try_to_start(engine);
      idle_.clear();
      if (!is_fetching_page_) try_to_fetch_page();
      couple_ports();
    } while (take_next_events());
    ensure(std::ranges::all_of(cursors_, &Cursor::done), "the code deadlocks");
    return now_;
  }

 private:
  /// Stands for the fetch of the image, on the DRAM's port.
  static constexpr EngineId kPageFetch = -1;

  struct Alarm {
    enum Kind : uint8_t {
      kEnd,           // Of an instruction that uses no port.
      kAfterLatency,  // Of the DRAM.
      kAfterWaits,    // The commands that carry an instruction's further waits have passed.
    };
    double time = 0;
    int32_t engine = 0;
    Kind kind = kEnd;

    bool operator<(const Alarm& other) const { return time > other.time; }
  };

  struct EngineState {
    double start = 0;   // Of the instruction that runs,
    int64_t layer = 0;  // and its layer.
    bool has_passed_waits = false;
  };

  /// A Fetch or a Store, which moves through two ports at one pace. The DRAM's port ends it.
  struct Crossing {
    EngineId engine = 0;
    double dram_per_sram = 1;  // Bytes; more than 1 where bursts are not full.
    double own_limit = 0;      // This and the demands are in the SRAM's bytes a cycle.
    double dram_demand = 0, sram_demand = 0;
  };

  void set_alarm(double cycles, EngineId engine, Alarm::Kind kind) {
    alarms_.push({now_ + cycles, static_cast<int32_t>(engine), kind});
  }

  void try_to_start(EngineId engine) {
    Cursor& cursor = cursors_[engine];
    if (cursor.done()) return;
    const Instruction& instruction = *cursor;
    EngineState& state = states_[engine];
    if (!std::exchange(state.has_passed_waits, false)) {
      if (!semaphores_.pass(engine, instruction.waits)) return;
      if (!fetcher_.may_start(engine, cursor.index())) return;
      if (const int64_t commands = (std::ssize(instruction.waits) - 1) / kWaitSlots; commands > 0) {
        state.has_passed_waits = true;
        return set_alarm(static_cast<double>(commands), engine, Alarm::kAfterWaits);
      }
    }
    state.start = now_;
    state.layer = run_.layer_of(instruction.piece);

    const InstructionCost cost = run_.costs(instruction.operation);
    Events& events = run_.timing.layer_events.at(state.layer);
    events.add(cost.events);
    for_each_table_read(run_.program, run_.image, instruction.operation,
                        [&](TableRead read) { events.control_bytes += read.reads * kWordBytes; });
    occupy(engine, cost);
    cursor.next();
  }

  void try_to_fetch_page() {
    const auto page = fetcher_.take_fetch(dram_.is_idle(), semaphores_);
    if (!page) return;
    const int64_t bytes = round_up(page->bytes, target_.dram.burst_bytes);
    run_.timing.layer_events.at(run_.layer_of(page->piece))
        .add({.control_bytes = page->bytes, .dram_program_bytes = bytes});
    dram_.add(now_, kPageFetch, static_cast<double>(bytes), static_cast<double>(bytes));
    is_fetching_page_ = true;
  }

  void occupy(EngineId engine, const InstructionCost& cost) {
    const auto dram = static_cast<double>(cost.events.dram_bytes());
    const auto sram = static_cast<double>(cost.events.sram_bytes);
    const auto drain = static_cast<double>(cost.drain_bytes);
    if (dram > 0) {
      dram_.add(now_, engine, dram, dram / cost.cycles);
      if (sram == 0) return;
      const double limit = sram / cost.cycles;
      const double demand = std::min(limit, dram_.share() * sram / dram);
      sram_.add(now_, engine, kNever, demand);
      crossings_.push_back({engine, dram / sram, limit, limit, demand});
    } else if (sram > 0) {
      sram_.add(now_, engine, sram, sram / cost.cycles);
    } else if (drain > 0) {
      drain_.add(now_, engine, drain, drain / cost.cycles);
    } else {
      set_alarm(cost.cycles, engine, Alarm::kEnd);
    }
  }

  /// Makes each crossing demand no more of one port than the other grants. What it leaves of one
  /// may speed up another crossing, so this repeats. It converges, and nearly always at once.
  void couple_ports() {
    constexpr int kMostRounds = 64;
    bool changed = true;
    const auto update = [&](SharedPort& port, const Crossing& crossing, double& demand,
                            double granted, double scale) {
      const double wanted = std::min(crossing.own_limit, granted);
      if (std::abs(wanted - demand) <= 1e-12 * wanted) return;
      demand = wanted;
      port.set_demand(now_, crossing.engine, demand * scale);
      changed = true;
    };
    for (int round = 0; changed && round < kMostRounds; ++round) {
      changed = false;
      for (Crossing& c : crossings_)
        update(dram_, c, c.dram_demand, sram_.share(), c.dram_per_sram);
      for (Crossing& c : crossings_)
        update(sram_, c, c.sram_demand, dram_.share() / c.dram_per_sram, 1);
    }
  }

  bool take_next_events() {
    const double alarm = alarms_.empty() ? kNever : alarms_.top().time;
    const double next = std::min({alarm, dram_.next_end(), sram_.next_end(), drain_.next_end()});
    if (next == kNever) return false;
    now_ = next;
    ended_.clear();
    for (SharedPort* port : {&dram_, &sram_, &drain_}) {
      if (port->next_end() == now_) port->finish_next(ended_);
    }
    for (; !alarms_.empty() && alarms_.top().time == now_; alarms_.pop()) ring(alarms_.top());
    for (const EngineId engine : ended_) end_transfer(engine);
    return true;
  }

  void ring(const Alarm& alarm) {
    if (alarm.kind == Alarm::kEnd) return ended_.push_back(alarm.engine);
    if (alarm.kind == Alarm::kAfterWaits) return idle_.push_back(alarm.engine);
    if (alarm.engine == kPageFetch) return fetcher_.arrive(idle_);
    semaphores_.signal(alarm.engine, idle_);
  }

  void end_transfer(EngineId engine) {
    if (engine == kPageFetch) {
      is_fetching_page_ = false;
    } else {
      end_instruction(engine);
    }
    if (engine >= kDramEngines) return semaphores_.signal(engine, idle_);
    if (std::erase_if(crossings_, [&](const Crossing& c) { return c.engine == engine; }) > 0) {
      sram_.remove(now_, engine);
    }
    set_alarm(static_cast<double>(target_.dram.latency_cycles), engine, Alarm::kAfterLatency);
  }

  void end_instruction(EngineId engine) {
    const TimeSpan span{states_[engine].start, now_};
    run_.timing.layer_activity[states_[engine].layer].add(engine, span);
    if (spans_ != nullptr) (*spans_)[engine].push_back(span);
    idle_.push_back(engine);
  }

  Run& run_;
  const Target& target_;
  int64_t engines_;
  std::vector<Cursor> cursors_;  // Each is at the next instruction to start.
  std::vector<EngineState> states_;
  std::vector<std::vector<TimeSpan>>* spans_;
  Semaphores semaphores_;
  ImageFetcher fetcher_;
  bool is_fetching_page_ = false;
  SharedPort dram_, sram_, drain_;
  std::vector<Crossing> crossings_;
  std::priority_queue<Alarm> alarms_;
  std::vector<EngineId> idle_, ended_;
  double now_;
};

std::vector<std::vector<TimeSpan>> room_for_spans(const Segment& segment, const Target& target) {
  std::vector<std::vector<TimeSpan>> spans(engine_count(target.cores.count));
  for (const auto& [queue, own] : std::views::zip(segment.queues, spans)) {
    own.reserve(run_length(queue));
  }
  return spans;
}

}  // namespace

void Activity::add(EngineId engine, TimeSpan span) {
  if (engine >= std::ssize(busy)) busy.resize(engine + 1);
  busy[engine] += span.end - span.start;
  if (moves_weights(engine)) return;
  start = std::min(start, span.start);
  if (unit_of(engine) != Unit::kStore) end = std::max(end, span.end);
}

void Activity::add(const Activity& other) {
  start = std::min(start, other.start);
  end = std::max(end, other.end);
  busy.resize(std::max(busy.size(), other.busy.size()));
  for (size_t engine = 0; engine < other.busy.size(); ++engine) busy[engine] += other.busy[engine];
}

double Activity::busiest(Unit unit) const {
  double most = 0;
  for (EngineId engine = 0; engine < std::ssize(busy); ++engine) {
    if (unit_of(engine) == unit) most = std::max(most, busy[engine]);
  }
  return most;
}

Timing time_program(const Program& program, TimeSpans* spans) {
  Run run(program);
  Timing& timing = run.timing;
  for (const auto& [segment, routine] : std::views::zip(segments_of(program), run.image.segments)) {
    if (spans != nullptr) spans->push_back(room_for_spans(*segment, program.target));
    run.count_code_reads(*segment, routine);
    run.control.start_segment(*segment, routine);
    const double end = Timeline(run, *segment, spans != nullptr ? &spans->back() : nullptr).run();
    constexpr double kRoundingError = 1e-4;
    timing.cycles = static_cast<int64_t>(std::ceil(end - kRoundingError));
  }
  timing.code_bytes = run.image.code_words * kWordBytes;
  for (const Events& events : timing.layer_events) timing.events.add(events);
  for (const Activity& activity : timing.layer_activity) timing.activity.add(activity);
  timing.layer_events.pop_back();
  timing.layer_activity.pop_back();
  return std::move(timing);
}

}  // namespace cimc::inline runtime
