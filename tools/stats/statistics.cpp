#include "tools/stats/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "tools/stats/host_load.h"
#include "tools/stats/model_batch.h"

namespace cimc::inline tools {
namespace {

/// The work that no plan avoids.
struct Least {
  int64_t activations = 0, dram_bytes = 0, vector_elements = 0;

  void add(const DebugInfo::Layer& layer, const Program& program) {
    activations += layer.least_activations * program.batch;
    if (program.target.array.rewritable) dram_bytes += layer.weights;
    if (layer.macs == 0) vector_elements += layer.output.size() * program.batch;
  }
  int64_t cycles(const Target& target) const {
    return std::max(
        {activations * target.array.activation_cycles / target.cores.count,
         static_cast<int64_t>(static_cast<double>(dram_bytes) / target.dram.bytes_per_cycle),
         vector_elements / (target.cores.vector_lanes * target.cores.count)});
  }
};

/// A byte for each element of the model's own inputs or outputs. Trips to the host never add to
/// that, but the chip may be spared some: the host may shrink an input, or enlarge an output.
int64_t least_bytes(const Program& program, const std::vector<TensorInfo>& own,
                    std::vector<Binding> Segment::* side) {
  int64_t of_model = 0, of_chip = 0;
  for (const TensorInfo& tensor : own) {
    const bool is_known = std::ranges::all_of(tensor.shape, [](int64_t size) { return size >= 0; });
    if (is_known) of_model += element_count(tensor.shape);
  }
  for (const auto& step : program.steps) {
    const auto* segment = std::get_if<Segment>(&step);
    if (segment == nullptr) continue;
    for (const Binding& binding : segment->*side) of_chip += binding.edge.extent.size();
  }
  return std::min(of_model, of_chip);
}

double ratio(double a, double b) { return b > 0 ? a / b : 0; }

struct Demand {
  std::string_view resource;
  double cycles = 0;
};

Demand greatest_demand(const Events& events, const Activity& activity, const Target& target) {
  const Demand demands[] = {
      {"arrays", activity.busiest(Unit::kArray)},
      {"dram", ratio(events.dram_bytes(), target.dram.bytes_per_cycle)},
      {"sram", ratio(events.sram_bytes, target.sram.bytes_per_cycle)},
      {"array writes", activity.busiest(Unit::kWrite)},
      {"vector", activity.busiest(Unit::kVector)},
  };
  return std::ranges::max(demands, {}, &Demand::cycles);
}

/// Fills in all that follows from `cycles`, `macs` and `events`.
void explain(Cost& cost, const Activity& activity, const Least& least, const Target& target) {
  const Demand demand = greatest_demand(cost.events, activity, target);
  cost.start = std::llround(std::min(activity.start, activity.end));
  cost.energy_pj = energy(cost.events, static_cast<double>(cost.cycles), target);
  cost.working_cycles = std::max<int64_t>(cost.cycles, std::llround(demand.cycles));
  cost.bound_cycles = least.cycles(target);
  cost.utilisation = ratio(ratio(cost.macs, cost.working_cycles), peak_macs_per_cycle(target));
  cost.limit = demand.resource;
  cost.limit_busy = std::min(ratio(demand.cycles, cost.working_cycles), 1.0);
}

class Gatherer {
 public:
  Gatherer(const Program& program, const Timing& timing)
      : program_(program),
        debug_(program.debug),
        timing_(timing),
        layers_(timing.layer_activity.data(), debug_.layers.size()),
        groups_(debug_.groups.size()) {}

  Statistics gather() {
    list_layers_and_groups();
    share_cycles();
    explain_all();
    add_totals();
    return std::move(result_);
  }

 private:
  void list_layers_and_groups() {
    for (size_t i = 0; i < debug_.layers.size(); ++i) {
      LayerStatistics& layer = result_.layers.emplace_back();
      layer.name = debug_.layers[i].name;
      layer.kind = debug_.layers[i].kind;
      layer.mapping = debug_.layers[i].mapping;
      layer.macs = debug_.layers[i].macs * program_.batch;
      layer.group = -1;
      if (i < timing_.layer_events.size()) layer.events = timing_.layer_events[i];
      result_.macs += layer.macs;
    }
    for (const DebugInfo::Group& planned : debug_.groups) {
      GroupStatistics& group = result_.groups.emplace_back();
      group.stream = planned.stream;
      group.layers = intersect(planned.layers, {0, std::ssize(debug_.layers)});
      if (group.layers.empty()) group.layers = {};
      group.stripes = planned.stripes;
      group.strips = planned.strips;
      group.estimated_cycles = planned.estimated_cycles;
      for (LayerStatistics& layer : layers_of(group)) {
        layer.group = std::ssize(result_.groups) - 1;
        group.macs += layer.macs;
        group.events.add(layer.events);
        groups_[layer.group].add(layers_[&layer - result_.layers.data()]);
      }
    }
  }

  std::span<LayerStatistics> layers_of(const GroupStatistics& group) {
    return std::span(result_.layers).subspan(group.layers.begin, group.layers.size());
  }

  /// Work overlaps, so a group's share runs from the end of the one before it to its own end.
  void share_cycles() {
    int64_t now = 0;
    for (size_t i = 0; i < groups_.size(); ++i) {
      const int64_t end = i + 1 == groups_.size() ? timing_.cycles : std::llround(groups_[i].end);
      GroupStatistics& group = result_.groups[i];
      group.cycles = std::max<int64_t>(end - now, 0);
      share_among_layers(group, {now, now + group.cycles});
      now += group.cycles;
    }
  }

  /// Ping-pong layers take turns, as groups do. Stream layers all run at once, and a batch may
  /// pass through the layers in parts, so those share the time in proportion to their work.
  void share_among_layers(const GroupStatistics& group, Range time) {
    std::vector<double> work_so_far;
    double work = 0;
    for (int64_t i = group.layers.begin; i < group.layers.end; ++i) {
      work += greatest_demand(result_.layers[i].events, layers_[i], program_.target).cycles;
      work_so_far.push_back(work);
    }
    int64_t now = time.begin;
    for (int64_t i = group.layers.begin; i < group.layers.end; ++i) {
      const double part = ratio(work_so_far[i - group.layers.begin], work);
      const bool interleaves = group.stream || program_.batch > 1;
      const double end = interleaves ? time.begin + part * time.size() : layers_[i].end;
      const int64_t next = i + 1 == group.layers.end
                               ? time.end
                               : std::clamp<int64_t>(std::llround(end), now, time.end);
      result_.layers[i].cycles = next - std::exchange(now, next);
    }
  }

  Least least_of(Range layers) const {
    Least least;
    for (int64_t i = layers.begin; i < layers.end; ++i) least.add(debug_.layers[i], program_);
    if (program_.steady) {  // These layers' weights might be the ones that stay on the chip.
      const Target& chip = program_.target;
      const int64_t room = chip.weight_buffer.bytes() +
                           chip.cores.count * chip.cores.arrays * chip.array.rows * chip.array.cols;
      least.dram_bytes = std::max<int64_t>(least.dram_bytes - room, 0);
    }
    return least;
  }

  void explain_all() {
    const Target& target = program_.target;
    for (int64_t i = 0; i < std::ssize(layers_); ++i) {
      explain(result_.layers[i], layers_[i], least_of({i, i + 1}), target);
    }
    for (size_t i = 0; i < groups_.size(); ++i) {
      explain(result_.groups[i], groups_[i], least_of(result_.groups[i].layers), target);
    }
    Least least = least_of({0, std::ssize(layers_)});
    result_.least_activations = least.activations;
    result_.least_weight_bytes = least.dram_bytes;
    result_.least_feature_bytes =
        program_.batch * (least_bytes(program_, program_.inputs, &Segment::inputs) +
                          least_bytes(program_, program_.outputs, &Segment::outputs));
    least.dram_bytes += result_.least_feature_bytes;
    result_.cycles = timing_.cycles;
    result_.events = timing_.events;
    explain(result_, timing_.activity, least, target);
  }

  /// The chip leaks while it waits for the host too.
  void add_time_and_power() {
    const Target& target = program_.target;
    const double cycles_per_ms = target.clock_mhz * 1e3;
    const HostLoad load = host_load(program_);
    result_.host_ms = host_ms(load, target.host);
    result_.host_ms_is_lower_bound = load.lower_bound;
    result_.latency_ms = ratio(result_.cycles, cycles_per_ms) + result_.host_ms;
    result_.samples_per_second = ratio(result_.batch * 1e3, result_.latency_ms);
    result_.energy_pj = energy(result_.events, result_.latency_ms * cycles_per_ms, target);
    result_.energy_pj.host = host_pj(result_.host_ms, target.host);
    result_.energy_uj = result_.energy_pj.total() / 1e6;
    result_.power_mw = ratio(result_.energy_uj, result_.latency_ms);
  }

  void add_totals() {
    const Target& target = program_.target;
    result_.model = debug_.model;
    result_.target = target.name;
    result_.analog = target.analog.has_value();
    result_.batch = program_.batch * model_batch(program_);
    add_time_and_power();
    result_.area_mm2 = target.costs.area_mm2;
    result_.code_bytes = timing_.code_bytes;
    result_.host_macs = debug_.host_macs * program_.batch;
    constexpr int64_t kWord = sizeof(int32_t);
    result_.memories = {
        {"sram", debug_.peak_sram, target.sram.bytes()},
        {"weight_buffer", debug_.peak_weight_buffer, target.weight_buffer.bytes()},
        {"local", debug_.peak_local, target.local_bytes()},
        {"accumulators", debug_.peak_accumulators * kWord, target.cores.accumulators * kWord}};
    std::erase_if(result_.memories, [](const MemoryUse& use) { return use.capacity_bytes == 0; });
    for (const auto& step : program_.steps) {
      if (const auto* host = std::get_if<HostStep>(&step)) result_.host_ops.append_range(host->ops);
      if (std::holds_alternative<Segment>(step)) ++result_.segments;
    }
  }

  const Program& program_;
  const DebugInfo& debug_;
  const Timing& timing_;
  std::span<const Activity> layers_;
  std::vector<Activity> groups_;
  Statistics result_;
};

}  // namespace

double peak_macs_per_cycle(const Target& target) {
  return ratio(target.cores.count * target.array.block_rows * target.array.block_cols,
               target.array.activation_cycles);
}

Statistics gather_statistics(const Program& program, const Timing& timing) {
  return Gatherer(program, timing).gather();
}

}  // namespace cimc::inline tools
