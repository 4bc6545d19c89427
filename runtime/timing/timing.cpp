#include "runtime/timing/timing.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <span>

#include "machine/cost/instruction_cost.h"
#include "runtime/schedule/semaphores.h"
#include "runtime/timing/port.h"
#include "support/error.h"

namespace cimc::inline runtime {
namespace {

using Queues = std::vector<std::span<const Instruction>>;  // By engine.

/// Runs one segment from event to event.
class Timeline {
 public:
  Timeline(const Program& program, const Queues& queues, CostRules& costs, Timing& timing,
           double start)
      : program_(program),
        queues_(queues),
        costs_(costs),
        timing_(timing),
        spans_(timing.spans.emplace_back(queues_.size())),
        semaphores_(queues_.size()),
        dram_(program.target.dram.bytes_per_cycle),
        sram_(program.target.sram.bytes_per_cycle),
        drain_(program.target.weight_buffer.bytes_per_cycle),
        now_(start) {}

  /// Gives the time at which the last instruction completes.
  double run() {
    for (EngineId engine = 0; engine < std::ssize(queues_); ++engine) {
      spans_[engine].reserve(queues_[engine].size());
      idle_.push_back(engine);
    }
    do {
      for (const EngineId engine : idle_) try_to_start(engine);
      idle_.clear();
      couple_ports();
    } while (take_next_events());
    for (EngineId engine = 0; engine < std::ssize(queues_); ++engine) {
      ensure(semaphores_.count(engine) == std::ssize(queues_[engine]), "the code deadlocks");
    }
    return now_;
  }

 private:
  struct Alarm {
    double time = 0;
    EngineId engine = 0;
    bool after_latency = false;  // Otherwise the end of an instruction that uses no port.
    bool operator<(const Alarm& other) const { return time > other.time; }
  };

  /// A Fetch or a Store, which moves through two ports at one pace. The DRAM's port ends it.
  struct Crossing {
    EngineId engine = 0;
    double dram_per_sram = 1;  // Bytes; more than 1 where bursts are not full.
    double own_limit = 0;      // This and the demands are in the SRAM's bytes a cycle.
    double dram_demand = 0, sram_demand = 0;
  };

  void try_to_start(EngineId engine) {
    const size_t index = spans_[engine].size();
    if (index == queues_[engine].size()) return;
    const Instruction& instruction = queues_[engine][index];
    if (!semaphores_.pass(engine, instruction.waits)) return;
    spans_[engine].push_back({now_, now_});

    const InstructionCost cost = costs_(instruction.operation);
    timing_.events.add(cost.events);
    if (const auto& pieces = program_.debug.pieces; !pieces.empty()) {
      timing_.layer_events.at(pieces.at(instruction.piece).layer).add(cost.events);
    }
    occupy(engine, cost);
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
      alarms_.push({now_ + cost.cycles, engine});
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
    for (; !alarms_.empty() && alarms_.top().time == now_; alarms_.pop()) {
      if (alarms_.top().after_latency) {
        semaphores_.signal(alarms_.top().engine, idle_);
      } else {
        ended_.push_back(alarms_.top().engine);
      }
    }
    for (const EngineId engine : ended_) end_instruction(engine);
    return true;
  }

  void end_instruction(EngineId engine) {
    spans_[engine].back().end = now_;
    idle_.push_back(engine);
    if (engine >= kDramEngines) return semaphores_.signal(engine, idle_);
    if (std::erase_if(crossings_, [&](const Crossing& c) { return c.engine == engine; }) > 0) {
      sram_.remove(now_, engine);
    }
    alarms_.push({now_ + static_cast<double>(program_.target.dram.latency_cycles), engine, true});
  }

  const Program& program_;
  const Queues& queues_;
  CostRules& costs_;
  Timing& timing_;
  std::vector<std::vector<TimeSpan>>& spans_;  // Their sizes say how far each engine has got.
  Semaphores semaphores_;
  SharedPort dram_, sram_, drain_;
  std::vector<Crossing> crossings_;
  std::priority_queue<Alarm> alarms_;
  std::vector<EngineId> idle_, ended_;
  double now_;
};

Timing time_segments(const Program& program, const std::vector<Queues>& segments) {
  Timing timing{.layer_events = std::vector<Events>(program.layers.size())};
  CostRules costs(program);
  for (const Queues& segment : segments) {
    const auto start = static_cast<double>(timing.cycles);
    const double end = Timeline(program, segment, costs, timing, start).run();
    constexpr double kRoundingError = 1e-4;
    timing.cycles = static_cast<int64_t>(std::ceil(end - kRoundingError));
  }
  return timing;
}

}  // namespace

Timing time_program(const Program& program, const ProgramCode& code) {
  std::vector<Queues> segments;
  for (const SegmentCode& segment : code) {
    segments.emplace_back(segment.queues.begin(), segment.queues.end());
  }
  return time_segments(program, segments);
}

Timing time_straight_code(const Program& program) {
  std::vector<Queues> segments;
  for (const auto& step : program.steps) {
    const auto* segment = std::get_if<Segment>(&step);
    if (!segment) continue;
    Queues& queues = segments.emplace_back();
    for (const Queue& queue : segment->queues) {
      ensure(queue.empty() || (queue.size() == 1 && queue[0].count == 1), "the code has loops");
      queues.push_back(queue.empty() ? Queues::value_type() : queue[0].body);
    }
  }
  return time_segments(program, segments);
}

}  // namespace cimc::inline runtime
