#include "midend/cuts.h"

#include <algorithm>
#include <cmath>

namespace cimc::inline midend {
namespace {

/// Whether two layers gain from advancing together: a value stays out of DRAM, or the vector units
/// pool while the arrays compute.
bool gain_together(const Planning& planning, int64_t maker, int64_t reader) {
  const Dataflow& flow = planning.flow;
  const ValueId value = flow.output(maker);
  return (planning.spaces[value] == MemorySpace::kDram && flow.lifetime(value).end == reader + 1) ||
         (flow.traits(maker).on_arrays && !flow.traits(reader).on_arrays);
}

/// Where groups that begin at `layers.begin` are worth ending: their first and last layers both
/// gain, and they do not fall into parts that have nothing to do with each other.
std::vector<int64_t> useful_ends(const Planning& planning, Range layers) {
  std::vector<int64_t> ends, loose_cuts;  // The latter lie before the layers that they name.
  bool first_gains = false;
  for (int64_t layer = layers.begin + 1; layer < layers.end; ++layer) {
    bool last_gains = false;
    loose_cuts.push_back(layer);
    for (const Read& read : planning.flow.reads(layer)) {
      const int64_t maker = planning.flow.producer(read.value);
      if (maker < layers.begin) continue;
      while (!loose_cuts.empty() && loose_cuts.back() > maker) loose_cuts.pop_back();
      if (!gain_together(planning, maker, layer)) continue;
      last_gains = true;
      first_gains |= maker == layers.begin;
    }
    if (first_gains && last_gains && loose_cuts.empty()) ends.push_back(layer + 1);
  }
  return ends;
}

bool passes_thresholds(const Dataflow& flow, int64_t layer, const PlanOptions& options) {
  const Operand& input = flow.graph().layers[layer].input;
  return options.schedule == ScheduleKind::kThreshold &&
         input.rows * input.cols * input.channels() >= options.size_threshold &&
         flow.traits(layer).weights < options.weight_threshold;
}

}  // namespace

void choose_kept(Planning& planning, Range layers, int64_t budget) {
  const Dataflow& flow = planning.flow;
  const auto bytes = [&](ValueId value) { return flow.bytes(value, planning.samples); };
  std::vector<ValueId> values;
  for (int64_t layer = layers.begin; layer < layers.end; ++layer) {
    const Range life = flow.lifetime(flow.output(layer));
    if (life.size() > 1 && layers.contains(life)) values.push_back(flow.output(layer));
  }
  std::ranges::stable_sort(values, {}, bytes);

  planning.spaces.assign(flow.value_count(), MemorySpace::kDram);
  planning.kept_before.assign(flow.layer_count(), 0);
  std::vector<int64_t> alive(flow.layer_count());
  for (const ValueId value : values) {
    const Range life = flow.lifetime(value);
    const std::optional<ValueId> old = flow.overwritable(life.begin);
    const bool is_in_place = old && planning.spaces[*old] == MemorySpace::kSram;
    const auto during =
        std::span(alive).subspan(life.begin, life.size()).subspan(is_in_place ? 1 : 0);
    if (std::ranges::max(during) + bytes(value) > budget) continue;
    planning.spaces[value] = MemorySpace::kSram;
    for (int64_t& live : during) live += bytes(value);
    for (int64_t layer = life.begin + 1; layer < life.end; ++layer)
      planning.kept_before[layer] += bytes(value);
  }
}

std::optional<Cuts> search_cuts(const Planning& planning, Range layers, const Estimate& before) {
  const auto score = [&](const Estimate& estimate) { return planning.estimator.score(estimate); };
  std::vector<std::optional<GroupPlan>> last(layers.end + 1);  // Of the best way to each layer.
  const auto offer = [&](std::optional<GroupPlan> plan) {
    if (!plan) return HUGE_VAL;
    const double found = score(plan->after);
    std::optional<GroupPlan>& best = last[plan->group.layers.end];
    if (!best || found < score(best->after)) best = std::move(plan);
    return found;
  };

  std::vector<double> alone(layers.end + 1);  // Prefix sums of what the layers cost one by one.
  Estimate running = before;
  for (int64_t layer = layers.begin; layer < layers.end; ++layer) {
    const auto plan = plan_group(planning, {layer, layer + 1}, running);
    alone[layer + 1] = alone[layer] + (plan ? score(plan->after) - score(running) : 1e15);
    if (plan) running = plan->after;
  }

  for (int64_t begin = layers.begin; begin < layers.end; ++begin) {
    if (begin > layers.begin && !last[begin]) continue;
    const Estimate so_far = begin > layers.begin ? last[begin]->after : before;
    offer(plan_group(planning, {begin, begin + 1}, so_far));
    const int64_t furthest = std::min(layers.end, begin + tuning::kLongestGroup);
    int64_t misses = 0;
    for (const int64_t end : useful_ends(planning, {begin, furthest})) {
      const double cost = offer(plan_group(planning, {begin, end}, so_far)) - score(so_far);
      misses = cost < tuning::kModelError * (alone[end] - alone[begin]) ? 0 : misses + 1;
      if (misses == tuning::kPatience) break;
    }
  }

  if (!last[layers.end]) return std::nullopt;
  Cuts cuts{.after = last[layers.end]->after};
  for (int64_t layer = layers.begin; layer < layers.end; ++layer)
    cuts.scores.push_back(last[layer + 1] ? score(last[layer + 1]->after) : HUGE_VAL);
  for (int64_t end = layers.end; end > layers.begin; end = cuts.groups.back().layers.begin)
    cuts.groups.push_back(std::move(last[end]->group));
  std::ranges::reverse(cuts.groups);
  return cuts;
}

std::optional<Cuts> follow_rule(const Planning& planning, const PlanOptions& options) {
  const int64_t count = planning.flow.layer_count();
  Cuts cuts;
  for (int64_t begin = 0; begin < count; begin = cuts.groups.back().layers.end) {
    std::optional<GroupPlan> longest;
    for (int64_t end = begin + 1; end <= std::min(count, begin + tuning::kLongestGroup) &&
                                  passes_thresholds(planning.flow, end - 1, options);
         ++end) {
      std::optional<GroupPlan> plan = plan_group(planning, {begin, end}, cuts.after, true);
      if (!plan || (longest && plan->group.tiling.strips > 4)) break;  // Halos would take over.
      longest = std::move(plan);
    }
    if (!longest) longest = plan_group(planning, {begin, begin + 1}, cuts.after);
    if (!longest) return std::nullopt;
    cuts.groups.push_back(std::move(longest->group));
    cuts.after = longest->after;
  }
  return cuts;
}

}  // namespace cimc::inline midend
