#include "midend/scheduler.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <variant>

#include "midend/pingpong.h"
#include "midend/planning.h"
#include "midend/stream.h"
#include "support/error.h"

namespace cimc::inline midend {
namespace {

using GroupPlan = std::variant<PingPongPlan, StreamPlan>;
using Plans = std::vector<GroupPlan>;

constexpr int64_t kLongestStream = 64;  // In layers. It keeps the search linear in depth.

const Estimate& after(const GroupPlan& plan) {
  return std::visit([](const auto& p) -> const Estimate& { return p.after; }, plan);
}

/// Keeps the smallest values first, while those alive at any layer fit `budget`.
void choose_kept(Planning& planning, int64_t budget) {
  const Dataflow& flow = planning.flow;
  std::vector<ValueId> values;
  for (int64_t layer = 0; layer < flow.layer_count(); ++layer) {
    if (flow.lifetime(flow.output(layer)).size() > 1) values.push_back(flow.output(layer));
  }
  std::ranges::stable_sort(values, {}, [&](ValueId value) { return flow.bytes(value); });

  planning.kept.assign(flow.value_count(), false);
  planning.kept_before.assign(flow.layer_count(), 0);
  std::vector<int64_t> alive(flow.layer_count());
  for (const ValueId value : values) {
    const Range life = flow.lifetime(value);
    const auto during = std::span(alive).subspan(life.begin, life.size());
    if (std::ranges::max(during) + flow.bytes(value) > budget) continue;
    planning.kept[value] = true;
    for (int64_t& bytes : during) bytes += flow.bytes(value);
    for (int64_t layer = life.begin + 1; layer < life.end; ++layer) {
      planning.kept_before[layer] += flow.bytes(value);
    }
  }
}

bool touches_dram(const Planning& planning, int64_t layer) {
  return !planning.kept[planning.flow.output(layer)] ||
         std::ranges::any_of(planning.flow.reads(layer),
                             [&](const Read& read) { return !planning.kept[read.value]; });
}

/// The cheapest cuts, by dynamic programming over the layer order.
std::optional<Plans> search_cuts(const Planning& planning) {
  constexpr int64_t kMostStrips = 64;
  constexpr int64_t kPatience = 4;    // Longer groups are tried after this many bad ones in a row.
  constexpr double kHopeless = 1.15;  // Over what the same layers cost one by one.

  const int64_t count = planning.flow.layer_count();
  const auto score = [&](const Estimate& estimate) { return planning.estimator.score(estimate); };
  std::vector<std::optional<GroupPlan>> last(count + 1);  // The last group of the best way there.
  const auto offer = [&](int64_t end, const GroupPlan& plan) {
    if (!last[end] || score(after(plan)) < score(after(*last[end]))) last[end] = plan;
  };

  std::vector<double> alone(count + 1);  // Prefix sums.
  Estimate running;
  for (int64_t layer = 0; layer < count; ++layer) {
    const auto plan = plan_pingpong(planning, layer, running);
    alone[layer + 1] = alone[layer] + (plan ? score(plan->after) - score(running) : 1e15);
    if (plan) running = plan->after;
  }

  for (int64_t begin = 0; begin < count; ++begin) {
    if (begin > 0 && !last[begin]) continue;
    const Estimate before = begin > 0 ? after(*last[begin]) : Estimate{};
    if (const auto plan = plan_pingpong(planning, begin, before)) offer(begin + 1, *plan);
    // A stream pays only by keeping something out of DRAM, or by hiding its transfer.
    if (!touches_dram(planning, begin)) continue;
    int64_t bad = 0;
    for (int64_t end = begin + 2; end <= std::min(count, begin + kLongestStream) && bad < kPatience;
         ++end) {
      if (!touches_dram(planning, end - 1)) continue;
      const auto plan = plan_stream(planning, {begin, end}, before, kMostStrips);
      if (plan) offer(end, *plan);
      const bool good =
          plan && score(plan->after) - score(before) < kHopeless * (alone[end] - alone[begin]);
      bad = good ? 0 : bad + 1;
    }
  }

  if (!last[count]) return std::nullopt;
  Plans plans;
  for (int64_t end = count; end > 0;) {
    plans.push_back(last[end].value());
    const auto* stream = std::get_if<StreamPlan>(&plans.back());
    end = stream != nullptr ? stream->layers.begin : end - 1;
  }
  std::ranges::reverse(plans);
  return plans;
}

/// Streams each run of layers that `streams` picks, in groups as long as fit.
template <class Rule>
std::optional<Plans> follow_rule(const Planning& planning, Rule streams) {
  constexpr int64_t kMostStrips = 4;
  const int64_t count = planning.flow.layer_count();
  Plans plans;
  for (int64_t begin = 0; begin < count;) {
    const Estimate before = plans.empty() ? Estimate{} : after(plans.back());
    std::optional<StreamPlan> longest;
    for (int64_t end = begin + 1;
         end <= std::min(count, begin + kLongestStream) && streams(end - 1); ++end) {
      const auto plan = plan_stream(planning, {begin, end}, before, kMostStrips);
      if (!plan) break;
      longest = plan;
    }
    if (longest) {
      plans.emplace_back(*longest);
      begin = longest->layers.end;
    } else if (const auto plan = plan_pingpong(planning, begin++, before)) {
      plans.emplace_back(*plan);
    } else {
      return std::nullopt;
    }
  }
  return plans;
}

bool passes_thresholds(const Dataflow& flow, int64_t layer, const PlanOptions& options) {
  const Operand& input = flow.graph().layers[layer].input;
  return input.rows * input.cols * input.channels() >= options.size_threshold &&
         flow.weights(layer) < options.weight_threshold;
}

Schedule assemble(const Planning& planning, const Plans& plans) {
  Schedule schedule = empty_schedule(planning.flow);
  for (const GroupPlan& plan : plans) {
    std::visit([&](const auto& p) { append(schedule, planning, p); }, plan);
    schedule.groups.back().estimated_cycles += after(plan).cycles - schedule.estimate.cycles;
    schedule.estimate = after(plan);
  }
  const double tail = planning.estimator.tail_cycles(schedule.estimate);
  schedule.groups.back().estimated_cycles += tail;
  schedule.estimate.cycles += tail;
  verify(schedule, planning.flow);
  return schedule;
}

[[noreturn]] void refuse(const Planning& planning) {
  int64_t layer = 0;
  while (layer + 1 < planning.flow.layer_count() && plan_pingpong(planning, layer, {})) ++layer;
  // What the holes between rows have cost counts as needed too.
  const int64_t holes = planning.estimator.target().sram.bytes() - planning.capacity;
  const int64_t need = std::max(least_sram_bytes(planning, layer), planning.capacity + 1) + holes;
  throw Error(
      fmt::format("layer '{}'", planning.flow.graph().layers[layer].name),
      fmt::format("it does not fit the SRAM: its smallest split needs {} bytes, and there are {}",
                  need, planning.estimator.target().sram.bytes()),
      fmt::format("use a target with sram.kib = {} or more", ceil_div(need, 1024)));
}

}  // namespace

Scheduler::Scheduler(const Dataflow& flow, CostModel& costs, const Target& target,
                     const PlanOptions& options)
    : flow_(flow), costs_(costs), options_(options), estimator_(target, options.objective) {
  Estimate ideal;
  for (int64_t layer = 0; layer < flow.layer_count(); ++layer) {
    const Extent& out = flow.output_extent(layer);
    const PieceCost& cost =
        costs.cost(layer, {out.images, out.rows, out.cols, out.channels}).value();
    estimator_.add(ideal, cost, 1, {.early = static_cast<double>(cost.weight_bytes)});
  }
  if (ideal.energy > 0) cycles_per_picojoule_ = ideal.cycles / ideal.energy;
  // Under `latency`, a tenth of the energy is worth a hundredth of the time.
  estimator_.set_energy_weight(0.1 * cycles_per_picojoule_);
}

std::vector<Schedule> Scheduler::propose(ScheduleKind kind, int64_t capacity) const {
  std::vector<Schedule> schedules = try_propose(kind, capacity);
  if (!schedules.empty()) return schedules;
  Planning planning{flow_, costs_, estimator_, capacity};
  choose_kept(planning, 0);
  refuse(planning);
}

std::vector<Schedule> Scheduler::try_propose(ScheduleKind kind, int64_t capacity) const {
  return search(kind, capacity, estimator_);
}

std::vector<Schedule> Scheduler::propose_frugal(int64_t capacity) const {
  Estimator frugal = estimator_;
  frugal.set_energy_weight(cycles_per_picojoule_);
  return search(ScheduleKind::kAuto, capacity, frugal);
}

std::vector<Schedule> Scheduler::search(ScheduleKind kind, int64_t capacity,
                                        const Estimator& estimator) const {
  // What is kept crowds out line buffers and tiles, so less can be better.
  constexpr std::array kKeptShares{0.99, 0.9, 0.75, 0.5, 0.25, 0.0};
  constexpr double kClearlyWorse = 1.03;

  const auto score = [&](const Schedule& schedule) { return estimator.score(schedule.estimate); };
  const auto streams = [&](int64_t layer) {
    return kind == ScheduleKind::kThreshold && passes_thresholds(flow_, layer, options_);
  };
  Planning planning{flow_, costs_, estimator, capacity};
  std::vector<Schedule> schedules;
  for (const double share : kKeptShares) {
    if (kind == ScheduleKind::kLayerwise && share > 0) continue;
    const std::vector<bool> tried = planning.kept;
    choose_kept(planning, static_cast<int64_t>(share * static_cast<double>(capacity)));
    if (planning.kept == tried) continue;
    const auto plans =
        kind == ScheduleKind::kAuto ? search_cuts(planning) : follow_rule(planning, streams);
    if (!plans) continue;
    Schedule schedule = assemble(planning, *plans);
    if (!schedules.empty() && score(schedule) > kClearlyWorse * score(schedules[0])) break;
    schedules.insert(std::ranges::upper_bound(schedules, score(schedule), {}, score),
                     std::move(schedule));
  }
  if (kind != ScheduleKind::kAuto && !schedules.empty()) schedules.resize(1);
  return schedules;
}

}  // namespace cimc::inline midend
