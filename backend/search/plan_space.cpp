#include "backend/search/plan_space.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "midend/scheduler.h"

namespace cimc::inline backend {

PlanSpace::Region::Region(Resources divided, const PlanSpace& space)
    : resources(std::move(divided)),
      estimator(resources.target, *space.score_, resources.fetches_program) {
  std::span<const int64_t> table_bytes = space.table_bytes_;
  for (const Dataflow& flow : space.flows_) {
    planners.emplace_back(flow, table_bytes, resources, space.options_, estimator);
    table_bytes = table_bytes.subspan(flow.layer_count());
  }
}

PlanSpace::PlanSpace(const Network& network, const Program& empty, const PlanOptions& options)
    : network_(network), chip_(empty.target), options_(options) {
  for (const LayerParameters& layer : empty.layers) table_bytes_.push_back(table_bytes(layer));
  const bool loads_weights = chip_.array.rewritable && !options.steady;
  Events events;
  int64_t map_bytes = 0;
  for (const auto& step : network.steps) {
    const auto* graph = std::get_if<Graph>(&step);
    if (graph == nullptr) continue;
    const Dataflow& flow = flows_.emplace_back(*graph, options.batch);
    for (const Port& port : graph->inputs)
      events.dram_feature_bytes += flow.bytes(port.value, options.batch);
    for (const Port& port : graph->outputs)
      events.dram_feature_bytes += flow.bytes(port.value, options.batch);
    for (const auto& [index, layer] : graph->layers | std::views::enumerate) {
      const int64_t results = flow.bytes(layer.output, options.batch);
      map_bytes += results;
      events.add(vector_cost(chip_, {results}).events);
      events.add(feed_cost(chip_, results).events);
      if (loads_weights)
        events.dram_weight_bytes += flow.traits(index).weights + table_bytes_[layers_.size()];
      layers_.push_back({graph, &layer});
      if (!flow.traits(index).on_arrays) continue;
      const int64_t activations = flow.images(layer.output, options.batch) *
                                  least_activations(conv_shape(*graph, layer, chip_), chip_);
      const Target::Array& array = chip_.array;
      events.add(
          mac_cost(chip_, {activations, array.block_rows, array.block_rows, array.block_cols})
              .events);
    }
  }
  work_ = {static_cast<double>(events.activations * chip_.array.activation_cycles),
           energy(events, 0, chip_).total(),
           static_cast<double>(events.dram_bytes()),
           static_cast<double>(events.activations),
           0,
           static_cast<double>(2 * map_bytes)};
  score_.emplace(options.objective, bound(chip_.cores.count), chip_);
}

Cost PlanSpace::bound(int64_t cores) const {
  Cost least = work_;
  least.cycles = std::max(work_.cycles / static_cast<double>(cores),
                          work_.dram_bytes / chip_.dram.bytes_per_cycle);
  return least;
}

std::deque<PlanSpace::Region>& PlanSpace::regions(int64_t cores) {
  const auto [entry, is_new] = regions_.try_emplace(cores);
  if (is_new) {
    for (Resources& resources : divide_chip(layers_, chip_, cores, options_, *score_))
      entry->second.emplace_back(std::move(resources), *this);
  }
  return entry->second;
}

/// Graphs run one after another, so the nth plan takes each graph's nth schedule, or its best.
void PlanSpace::add_plans(std::vector<Plan>& plans, Region& region, int64_t sram_bytes) const {
  std::vector<std::vector<Schedule>> ranked;
  size_t most = 1;
  for (auto&& [flow, planner] : std::views::zip(flows_, region.planners)) {
    ranked.push_back(schedule_graph(flow, planner, region.estimator, options_, sram_bytes));
    most = std::max(most, ranked.back().size());
  }
  for (size_t rank = 0; rank < std::min<size_t>(most, tuning::kTimedPlans); ++rank) {
    Plan& plan = plans.emplace_back(&region.resources);
    int64_t first_layer = 0;
    for (auto&& [flow, planner, schedules] : std::views::zip(flows_, region.planners, ranked)) {
      const Schedule& schedule = schedules[rank < schedules.size() ? rank : 0];
      GraphPlan& graph = plan.graphs.emplace_back(&flow, &planner, first_layer, schedule);
      for (const Stage& stage : schedule.stages) {
        for (const Group& group : stage.groups) {
          for (const Work& work : group.usual)
            graph.layers.push_back(planner.plan(std::ssize(graph.layers), work));
        }
      }
      first_layer += flow.layer_count();
      plan.estimate += schedule.estimate;
      plan.instructions += schedule.instructions;
    }
  }
}

/// A layer whose weights are written picks its own number of cores, so in a long program only a
/// placement can gain.
bool PlanSpace::may_gain_from_fewer(const Plan& best, int64_t cores) const {
  return options_.schedule == ScheduleKind::kAuto &&
         best.estimate.cycles > tuning::kModelError * bound(cores).cycles &&
         (best.instructions < tuning::kShortProgram || !best.resources->placement.empty());
}

std::vector<Plan> PlanSpace::shortlist(int64_t sram_bytes) {
  const auto score = [&](const Plan& plan) { return (*score_)(plan.estimate); };
  std::vector<Plan> plans;
  if (flows_.empty()) return {{.resources = &regions(1).front().resources}};
  // The plans of a chip with fewer cores run here too, and need less code and fewer partial sums.
  for (const int64_t cores : counts_up_to(chip_.cores.count) | std::views::reverse) {
    if (!plans.empty() && !may_gain_from_fewer(plans[0], cores)) break;
    std::vector<Plan> more;
    for (Region& region : regions(cores)) add_plans(more, region, sram_bytes);
    if (more.empty() && plans.empty()) refuse_placement(layers_, network_.name, chip_);
    if (more.empty()) break;
    const Plan& best = *std::ranges::min_element(more, {}, score);
    const double slack = best.instructions < tuning::kShortProgram ? tuning::kModelError : 1;
    const bool goes_on = plans.empty() || score(best) < slack * score(plans[0]);
    plans.append_range(more | std::views::as_rvalue);
    std::ranges::stable_sort(plans, {}, score);
    if (!goes_on) break;
  }
  const double limit = tuning::kModelError * score(plans[0]);
  std::erase_if(plans, [&](const Plan& plan) { return score(plan) > limit; });
  plans.erase(std::ranges::unique(plans, {}, score).begin(), plans.end());
  return plans;
}

}  // namespace cimc::inline backend
