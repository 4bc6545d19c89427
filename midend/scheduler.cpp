#include "midend/scheduler.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "midend/counts.h"
#include "midend/cuts.h"
#include "support/error.h"

namespace cimc::inline midend {
namespace {

/// The groups of a stage, with the choices that they were planned under.
struct StagePlan {
  Planning planning;
  Cuts cuts;
};

struct StageChoice {
  Range layers;
  int64_t samples = 1;
};

/// The numbers of samples in flight to try. They get sparser once weights are shared so often that
/// more gains little.
std::vector<int64_t> sample_ladder(int64_t batch) {
  std::vector<int64_t> counts{batch};
  for (int64_t count = 1; count < batch; count = count < 8 ? next_count(count) : 4 * count) {
    const int64_t even = ceil_div(batch, ceil_div(batch, count));
    if (!std::ranges::contains(counts, even)) counts.push_back(even);
  }
  return counts;
}

class Scheduler {
 public:
  Scheduler(const Planning& planning, const PlanOptions& options)
      : base_(planning), flow_(planning.flow), options_(options), all_{0, flow_.layer_count()} {}

  std::vector<Schedule> run() && {
    const bool is_auto = options_.schedule == ScheduleKind::kAuto;
    if (is_auto && has_cores_of_its_own()) add_pipelines();
    if (found_.empty()) is_auto ? add_searched() : add_by_rule();
    if (found_.empty()) refuse();
    const auto score = [&](const Schedule& s) {
      return base_.estimator.score(Estimate{s.estimate});
    };
    std::ranges::stable_sort(found_, {}, score);
    found_.erase(std::ranges::unique(found_, runs_alike).begin(), found_.end());
    if (!is_auto) found_.resize(1);
    return std::move(found_);
  }

 private:
  /// Whether each layer is bound to cores, so that layers could run side by side.
  bool has_cores_of_its_own() const {
    return base_.estimator.target().cores.count > 1 &&
           std::ranges::none_of(std::views::iota(all_.begin, all_.end),
                                [&](int64_t layer) { return base_.costs.cores(layer).empty(); });
  }

  Planning planning_for(const StageChoice& stage, double kept_share) const {
    Planning planning = base_;
    planning.samples = stage.samples;
    choose_kept(planning, stage.layers,
                static_cast<int64_t>(kept_share * static_cast<double>(base_.capacity)));
    return planning;
  }

  /// What `cut` gives with each share of the SRAM for kept values, until less is clearly worse.
  std::vector<StagePlan> with_each_share(const StageChoice& stage, auto cut) const {
    std::vector<StagePlan> plans;
    std::vector<MemorySpace> tried;
    double best = HUGE_VAL;
    for (const double share : tuning::kKeptShares) {
      Planning planning =
          planning_for(stage, options_.schedule == ScheduleKind::kLayerwise ? 0 : share);
      if (planning.spaces == std::exchange(tried, planning.spaces)) continue;
      std::optional<Cuts> cuts = cut(planning);
      if (!cuts) continue;
      const double score = base_.estimator.score(cuts->after);
      if (score > tuning::kModelError * best) break;
      best = std::min(best, score);
      plans.push_back({std::move(planning), *std::move(cuts)});
    }
    return plans;
  }

  std::vector<StagePlan> search(const StageChoice& stage) const {
    return with_each_share(
        stage, [&](const Planning& planning) { return search_cuts(planning, stage.layers, {}); });
  }

  const StagePlan& best_of(const std::vector<StagePlan>& plans) const {
    return *std::ranges::min_element(
        plans, {}, [&](const StagePlan& plan) { return base_.estimator.score(plan.cuts.after); });
  }

  void add_by_rule() {
    const auto rule = [&](const Planning& planning) { return follow_rule(planning, options_); };
    for (const StagePlan& plan : with_each_share({all_, flow_.batch()}, rule)) add({&plan, 1});
  }

  void add_pipelines() {
    const Planning planning = planning_for({all_, flow_.batch()}, 0);
    for (GroupPlan& plan : plan_pipelines(planning)) {
      plan.group.estimated_cycles = plan.after.cycles;
      Schedule schedule{{{flow_.batch(), {std::move(plan.group)}}}, planning.spaces};
      finish(std::move(schedule), plan.after);
    }
  }

  /// Plans the whole graph with each number of samples in flight, and then with the best number for
  /// each stretch of it.
  void add_searched() {
    std::vector<StagePlan> wholes;
    for (const int64_t samples : sample_ladder(flow_.batch())) {
      const std::vector<StagePlan> plans = search({all_, samples});
      for (const StagePlan& plan : plans) add({&plan, 1});
      if (plans.empty()) continue;
      wholes.push_back(best_of(plans));
      add_other_holds(wholes.back());
    }
    if (wholes.size() < 2) return;
    std::vector<StagePlan> stages;
    for (const StageChoice& stage : choose_stages(wholes)) {
      const std::vector<StagePlan> plans = search(stage);
      if (plans.empty()) return;
      stages.push_back(best_of(plans));
    }
    add(stages);
  }

  /// Stalls for weights depend on just where they lie, so the model cannot tell these apart.
  void add_other_holds(StagePlan plan) {
    for (const double share : tuning::kHeldShares) {
      for (Group& group : plan.cuts.groups) hold_weights(plan.planning, group, share);
      add({&plan, 1});
    }
  }

  /// Dynamic programming over the layers. Where the number of samples changes, what either side
  /// would have kept goes through DRAM.
  std::vector<StageChoice> choose_stages(std::span<const StagePlan> wholes) const {
    struct Path {
      double score = 0;
      int64_t end = 0;  // Of the layers that `score` covers.
      std::vector<StageChoice> stages;
    };
    std::vector<Path> paths;  // By the plan of their last stage.
    for (const StagePlan& whole : wholes)
      paths.push_back({.stages = {{all_, whole.planning.samples}}});
    for (int64_t end = 1;; ++end) {
      const auto spill = [&](const Planning& planning) {
        const int64_t kept = end < all_.end ? planning.kept_before[end] : 0;
        return base_.estimator.score(
            PieceCost{.direct_bytes = kept / planning.samples * flow_.batch()});
      };
      Path best{HUGE_VAL};
      for (auto&& [path, whole] : std::views::zip(paths, wholes)) {
        const std::vector<double>& scores = whole.cuts.scores;
        if (std::isinf(scores[end - 1])) continue;
        path.score += static_cast<double>(ceil_div(flow_.batch(), whole.planning.samples)) *
                      (scores[end - 1] - (path.end > 0 ? scores[path.end - 1] : 0));
        path.end = end;
        if (const double left = path.score + spill(whole.planning); left < best.score)
          best = {left, end, path.stages};
      }
      if (end == all_.end) return best.stages;
      for (auto&& [path, whole] : std::views::zip(paths, wholes)) {
        const double switched = best.score + spill(whole.planning);
        if (path.end < end || path.score <= switched) continue;
        path = {switched, end, best.stages};
        path.stages.back().layers.end = end;
        path.stages.push_back({{end, all_.end}, whole.planning.samples});
      }
    }
  }

  /// Estimates the stages one after another, each for the whole batch.
  void add(std::span<const StagePlan> plans) {
    Schedule schedule{.spaces = std::vector(flow_.value_count(), MemorySpace::kDram)};
    Estimate total;
    const double start = total.cycles = base_.estimator.end_cycles(total);
    for (const auto& [planning, cuts] : plans) {
      Stage& stage = schedule.stages.emplace_back(planning.samples, cuts.groups);
      const int64_t rounds = ceil_div(flow_.batch(), planning.samples);
      add_repeatedly(total, rounds, [&](bool is_first) {
        for (Group& group : stage.groups) {
          const Estimate after = estimate_group(planning, group, total, is_first);
          group.estimated_cycles +=
              (after.cycles - total.cycles) * static_cast<double>(is_first ? 1 : rounds - 1);
          group.needs_dram = base_.estimator.needs_dram(total, after);
          total = after;
        }
      });
      for (int64_t layer = stage.layers().begin; layer < stage.layers().end; ++layer)
        schedule.spaces[flow_.output(layer)] = planning.spaces[flow_.output(layer)];
    }
    const double tail = base_.estimator.end_cycles(total);
    total.cycles += tail;
    schedule.stages.back().groups.back().estimated_cycles += tail;
    schedule.stages[0].groups[0].estimated_cycles += start;
    finish(std::move(schedule), total);
  }

  void finish(Schedule schedule, const Estimate& total) {
    for (const Stage& stage : schedule.stages) {
      for (const Group& group : stage.groups) {
        for (int64_t layer = group.layers.begin; layer < group.layers.end; ++layer) {
          const ValueId value = flow_.output(layer);
          if (group.layers.contains(flow_.lifetime(value)))
            schedule.spaces[value] =
                flow_.is_output(value) ? MemorySpace::kDram : MemorySpace::kLineBuffer;
        }
      }
    }
    schedule.estimate = total;
    schedule.instructions = total.instructions;
    verify(schedule, flow_);
    found_.push_back(std::move(schedule));
  }

  [[noreturn]] void refuse() const {
    const Planning planning = planning_for({all_, 1}, 0);
    int64_t layer = 0;
    while (layer + 1 < all_.end && plan_group(planning, {layer, layer + 1}, {})) ++layer;
    // What the holes between buffers have cost counts as needed too.
    const int64_t size = base_.estimator.target().sram.bytes();
    const int64_t need =
        std::max(least_sram_bytes(planning, layer), base_.capacity + 1) + size - base_.capacity;
    throw Error(
        fmt::format("layer '{}'", flow_.graph().layers[layer].name),
        fmt::format("it does not fit the SRAM: its smallest split needs {} bytes, and there are {}",
                    need, size),
        fmt::format("use a target with sram.kib = {} or more", ceil_div(need, 1024)));
  }

  Planning base_;
  const Dataflow& flow_;
  const PlanOptions& options_;
  Range all_;
  std::vector<Schedule> found_;
};

}  // namespace

std::vector<Schedule> schedule_graph(const Dataflow& flow, CostModel& costs,
                                     const Estimator& estimator, const PlanOptions& options,
                                     int64_t capacity) {
  return Scheduler({flow, costs, estimator, capacity}, options).run();
}

}  // namespace cimc::inline midend
