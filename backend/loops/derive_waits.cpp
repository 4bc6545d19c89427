// A wait in a loop must serve every round with one count and one step. The engines that move
// weights and DRAM's features can run far ahead, so they get exact waits, and their loops are cut
// wherever those change. A core's other engines keep the program's loops, and wait for "all but the
// last N instructions of that engine that come before me", with the least N that any round needs.

#include "backend/loops/derive_waits.h"

#include <algorithm>
#include <ranges>

#include "backend/loops/dependences.h"
#include "backend/loops/nest_writer.h"
#include "machine/isa/limits.h"

namespace cimc::inline backend {
namespace {

bool runs_far_ahead(EngineId engine) {
  return engine < kDramEngines || unit_of(engine) == Unit::kWrite;
}

/// How far what an instruction needs of an engine lies behind, at the least.
struct Lag {
  EngineId engine = 0;
  int64_t loops = 0;         // It lies before this many of the innermost loops began.
  int64_t behind = 0;        // Behind the instruction,
  int64_t before_loops = 0;  // and behind the start of those loops.
};

/// Follows each engine's count of instructions through a nest.
class Positions {
 public:
  Positions(const Nest& nest, int64_t engines)
      : now(engines), bodies_(nest.size()), open_(kMaxLoopDepth, std::vector<Open>(engines)) {
    count_body(nest, 0, nest.size());
  }

  /// The instructions of each engine in one round of the loop at `index`.
  const std::vector<Wait>& body(size_t index) const { return bodies_[index]; }

  void enter(size_t index) {
    for (const auto& [engine, count] : body(index)) open_[depth][engine] = {now[engine], count};
    ++depth;
  }
  void leave(size_t index) {
    --depth;
    for (const Wait& part : body(index)) open_[depth][part.engine] = {};
  }

  /// Loop 0 is the innermost. An engine stands still in a loop that has nothing for it.
  int64_t per_round(int64_t loop, EngineId engine) const {
    return open_[depth - 1 - loop][engine].per_round;
  }
  int64_t at_entry(int64_t loop, EngineId engine) const {
    const Open& open = open_[depth - 1 - loop][engine];
    return open.per_round > 0 ? open.entry : now[engine];
  }

  std::vector<int64_t> now;
  int64_t depth = 0;

 private:
  struct Open {
    int64_t entry = 0, per_round = 0;
  };

  std::vector<Wait> count_body(const Nest& nest, size_t begin, size_t end) {
    std::vector<Wait> counts;
    const auto add = [&](EngineId engine, int64_t count) {
      const auto at = std::ranges::lower_bound(counts, engine, {}, &Wait::engine);
      (at != counts.end() && at->engine == engine ? at : counts.insert(at, {engine, 0}))->count +=
          count;
    };
    for (size_t i = begin; i < end; ++i) {
      if (!nest[i].is_loop()) {
        add(nest[i].engine, 1);
        continue;
      }
      bodies_[i] = count_body(nest, i + 1, i + 1 + nest[i].length());
      for (const auto& [engine, count] : bodies_[i]) add(engine, count * nest[i].rounds());
      i += nest[i].length();
    }
    return counts;
  }

  std::vector<std::vector<Wait>> bodies_;
  std::vector<std::vector<Open>> open_;  // By depth and engine.
};

class WaitDeriver {
 public:
  WaitDeriver(const LoopProgram& program, int64_t cores)
      : program_(program),
        nest_(program.nest),
        positions_(nest_, engine_count(cores)),
        trackers_(3 + 3 * cores),
        awaited_(engine_count(cores)),
        exact_(engine_count(cores)),
        lags_(nest_.size()),
        queues_(engine_count(cores)) {}

  std::vector<Nest> run() && {
    run_all_rounds(0, nest_.size());
    std::ranges::fill(positions_.now, 0);
    copy_loops(0, nest_.size());
    for (EngineId engine = 0; engine < std::ssize(queues_); ++engine) {
      if (runs_far_ahead(engine)) queues_[engine] = std::move(exact_[engine]).take();
    }
    return std::move(queues_);
  }

 private:
  void run_all_rounds(size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const Node& node = nest_[i];
      if (!node.is_loop()) {
        run_instruction(i);
        continue;
      }
      const auto tell_exact_engines = [&](void (NestWriter::*event)()) {
        for (const Wait& part : positions_.body(i)) {
          if (runs_far_ahead(part.engine)) (exact_[part.engine].*event)();
        }
      };
      int64_t& round = rounds_[positions_.depth];
      positions_.enter(i);
      tell_exact_engines(&NestWriter::open_loop);
      for (round = 0; round < node.rounds(); ++round) {
        run_all_rounds(i + 1, i + 1 + node.length());
        tell_exact_engines(&NestWriter::end_round);
      }
      tell_exact_engines(&NestWriter::close_loop);
      positions_.leave(i);
      i += node.length();
    }
  }

  void run_instruction(size_t index) {
    const Node& node = nest_[index];
    Node::Numbers numbers = node.numbers;
    for (const Step& step : node.steps)
      numbers[step.number] += step.by * rounds_[positions_.depth - 1 - step.loop];
    find_needs(node, numbers);
    if (runs_far_ahead(node.engine)) {
      std::ranges::sort(needs_);
      exact_[node.engine].add({node.opcode, node.engine, node.buffers, numbers, needs_});
    } else {
      for (const Wait& need : needs_) note_lag(lags_[index], need);
    }
    ++positions_.now[node.engine];
  }

  /// Leaves in `needs_` what the instruction must follow, and its engine has not yet waited for.
  void find_needs(const Node& node, const Node::Numbers& numbers) {
    needs_.clear();
    const Wait access{node.engine, positions_.now[node.engine] + 1};
    for (size_t role = 0; role < kRoles; ++role) {
      const Range span = Node::span(numbers, role);
      if (node.buffers[role] == kNoBuffer || span.empty()) continue;
      const Buffer& buffer = program_.buffers[node.buffers[role]];
      const bool is_own = buffer.memory >= Memory::kLocal;
      DependenceTracker& tracker =
          trackers_[static_cast<int64_t>(buffer.memory) + (is_own ? 3 * core_of(node.engine) : 0)];
      const auto touch = [&](Range offsets) {
        const Range addresses = offsets.shifted(buffer.address);
        if (!writes(node.opcode, static_cast<Role>(role)))
          return tracker.read(addresses, access, needs_);
        const int64_t tag =
            numbers[kPieceNumber] * std::ssize(program_.buffers) + node.buffers[role];
        tracker.write(addresses, access, buffer.is_map ? tag : DependenceTracker::kNoTag, needs_);
      };
      const int64_t begin = buffer.wraps ? span.begin % buffer.size : span.begin;
      const int64_t end = begin + span.size();
      touch({begin, std::min(end, buffer.size)});
      if (end > buffer.size) touch({0, end - buffer.size});
    }
    constexpr EngineId kFetch = engine_id(Unit::kFetch);
    if (node.follows_fetches) keep_latest(needs_, {kFetch, positions_.now[kFetch]});
    std::vector<int64_t>& awaited = awaited_[node.engine];
    awaited.resize(queues_.size());
    std::erase_if(needs_, [&](const Wait& need) {
      return need.engine == node.engine || need.count <= awaited[need.engine];
    });
    for (const Wait& need : needs_) awaited[need.engine] = need.count;
  }

  void note_lag(std::vector<Lag>& lags, const Wait& need) const {
    const int64_t behind = positions_.now[need.engine] - need.count;
    Lag lag{need.engine, 0, behind, behind};
    for (int64_t loop = 0; loop < positions_.depth; ++loop) {
      const int64_t before = positions_.at_entry(loop, need.engine) - need.count;
      if (before < 0) break;
      if (positions_.per_round(loop, need.engine) == 0) continue;
      lag.loops = loop + 1;
      lag.before_loops = before;
    }
    const auto key = [](const Lag& l) { return std::pair(l.engine, l.loops); };
    const auto at = std::ranges::lower_bound(lags, key(lag), {}, key);
    if (at == lags.end() || key(*at) != key(lag)) {
      lags.insert(at, lag);
      return;
    }
    at->behind = std::min(at->behind, lag.behind);
    at->before_loops = std::min(at->before_loops, lag.before_loops);
  }

  /// Goes through each loop's first round, and gives the other engines their share of it.
  void copy_loops(size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const Node& node = nest_[i];
      if (!node.is_loop()) {
        if (!runs_far_ahead(node.engine))
          add_waits(queues_[node.engine].emplace_back(node), lags_[i]);
        ++positions_.now[node.engine];
        continue;
      }
      std::vector<size_t> heads;
      for (const Wait& part : positions_.body(i)) {
        heads.push_back(queues_[part.engine].size());
        if (!runs_far_ahead(part.engine)) queues_[part.engine].emplace_back();
      }
      positions_.enter(i);
      copy_loops(i + 1, i + 1 + node.length());
      positions_.leave(i);
      for (const auto& [part, head] : std::views::zip(positions_.body(i), heads)) {
        positions_.now[part.engine] += (node.rounds() - 1) * part.count;
        Nest& queue = queues_[part.engine];
        if (head < queue.size())
          queue[head] = Node::loop(node.rounds(), static_cast<int64_t>(queue.size() - head - 1));
      }
      i += node.length();
    }
  }

  void add_waits(Node& node, std::span<const Lag> lags) const {
    for (const auto& of_engine : lags | std::views::chunk_by([](const Lag& a, const Lag& b) {
                                   return a.engine == b.engine;
                                 })) {
      const EngineId engine = of_engine.front().engine;
      const auto add = [&](int64_t count, int64_t first_loop) {
        const int32_t number = Node::kNumbers + static_cast<int32_t>(node.waits.size());
        node.waits.push_back({engine, count});
        for (int64_t loop = first_loop; loop < positions_.depth; ++loop) {
          if (const int64_t by = positions_.per_round(loop, engine); by != 0)
            node.steps.push_back({static_cast<int32_t>(loop), number, by});
        }
      };
      // What lies before a loop can be waited for all at once, which holds up the first round, or
      // by a count that moves with the loop, which is harmless if it trails by two rounds.
      int64_t two_rounds = 0;
      for (int64_t loop = 0; loop < positions_.depth && two_rounds == 0; ++loop)
        two_rounds = 2 * positions_.per_round(loop, engine);
      int64_t moving = INT64_MAX;
      for (const Lag& lag : of_engine) {
        if (lag.loops == 0 || lag.behind >= two_rounds) moving = std::min(moving, lag.behind);
      }
      if (moving != INT64_MAX) add(positions_.now[engine] - moving, 0);
      for (const Lag& lag : of_engine) {
        if (lag.behind < moving)
          add(positions_.at_entry(lag.loops - 1, engine) - lag.before_loops, lag.loops);
      }
    }
  }

  const LoopProgram& program_;
  const Nest& nest_;
  Positions positions_;
  std::array<int64_t, kMaxLoopDepth> rounds_{};  // The outermost first.
  std::vector<DependenceTracker> trackers_;      // By memory, with a core's own for each core.
  std::vector<Wait> needs_;
  std::vector<std::vector<int64_t>> awaited_;  // By waiting engine, then awaited engine.
  std::vector<NestWriter> exact_;              // By engine.
  std::vector<std::vector<Lag>> lags_;         // By node.
  std::vector<Nest> queues_;
};

}  // namespace

std::vector<Nest> derive_waits(const LoopProgram& program, int64_t cores) {
  return WaitDeriver(program, cores).run();
}

}  // namespace cimc::inline backend
