#include "midend/group_cost.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "midend/counts.h"

namespace cimc::inline midend {
namespace {

using Member = GroupGraph::Member;

/// By line: the DRAM bytes of one row of a pass, or 0 if it stays on the chip.
std::vector<double> row_traffic(const TiledGroup& group, const Target& target) {
  std::vector<double> traffic;
  for (const auto& [index, line] : group.graph.lines() | std::views::enumerate) {
    const Extent& whole = group.graph.extent(index);
    const LineWindow& window = group.windows[index];
    const int64_t element = group.graph.flow().element_bytes(line.value);
    const bool moves = (line.fetched || line.stored) && !group.tiling.direct;
    if (!moves || window.cols * window.channels == 0) {
      traffic.push_back(0);
      continue;
    }
    const Transfer all{.src_row = whole.cols * whole.channels * element,
                       .src_col = whole.channels * element,
                       .rows = whole.rows,
                       .cols = window.cols,
                       .channels = window.channels * element};
    const int64_t images = group.tiling.pipelined ? 1 : window.images;
    traffic.push_back(ratio(images * burst_bytes(target, all, true), whole.rows * window.cols) *
                      window.mean_cols);
  }
  return traffic;
}

/// The part of a member's largest piece that an average one of `rows` is.
double share_of(const TiledGroup& group, int64_t member, int64_t rows) {
  const int64_t line = group.graph.members()[member].line;
  const LineWindow& window = group.windows[line];
  const Tiling& tiling = group.tiling;
  const auto filled = [](int64_t size, int64_t each) { return ratio(size, round_up(size, each)); };
  return ratio(rows, group.stripes.height(member)) * window.mean_cols /
         static_cast<double>(std::max<int64_t>(window.cols, 1)) *
         filled(group.graph.images(), tiling.images) *
         filled(group.graph.extent(line).channels, window.channels);
}

/// The bytes of features that a member's piece moves in a step. A line's first reader fetches it.
double feature_bytes(const TiledGroup& group, int64_t index, std::span<const RowStep> step,
                     std::span<const double> traffic) {
  const Member& member = group.graph.members()[index];
  double bytes = traffic[member.line] * static_cast<double>(step[member.line].made.size());
  for (const auto& [line, read] : member.inputs) {
    const GroupGraph::Line& input = group.graph.lines()[line];
    if (input.fetched && input.readers[0].read == read)
      bytes += traffic[line] * static_cast<double>(step[line].made.size());
  }
  return bytes;
}

/// Takes from each staggered vector layer what runs beside the start of the next layer.
std::vector<PieceCost> with_overlap(const TiledGroup& group, std::span<const PieceCost> alone,
                                    const Target& target) {
  std::vector costs(std::from_range, alone);
  for (int64_t member = 0; member < std::ssize(costs) && group.tiling.staggered; ++member) {
    const int64_t next = (member + 1) % std::ssize(costs);
    if (group.graph.on_arrays(member) || !group.graph.on_arrays(next)) continue;
    PieceCost& cost = costs[member];
    if (2 * (cost.local_bytes + costs[next].local_bytes) > target.local_bytes()) continue;
    cost.cycles -= std::exchange(cost.fixed_cycles, 0) +
                   std::min(cost.overlap_cycles, costs[next].overlap_cycles);
  }
  return costs;
}

/// The first and the last of a loop's rounds differ from the others, and have code of their own.
int64_t code_copies(int64_t rounds) { return std::min<int64_t>(rounds, 3); }

}  // namespace

std::vector<Work> usual_work(const TiledGroup& group) {
  std::vector<Work> work;
  for (const auto& [index, member] : group.graph.members() | std::views::enumerate) {
    const LineWindow& window = group.windows[member.line];
    work.push_back({group.tiling.pipelined ? 1 : window.images, group.stripes.height(index),
                    std::max<int64_t>(window.cols, 1), window.channels, group.tiling.direct});
  }
  return work;
}

int64_t sram_bytes(const TiledGroup& group, std::span<const PieceCost> costs) {
  const GroupGraph& graph = group.graph;
  int64_t lasting = 0;
  std::vector<int64_t> changes(graph.members().size() + 1);  // Before each member.
  const auto add = [&](Range members, int64_t bytes) {
    changes[members.begin] += bytes;
    changes[members.end] -= bytes;
  };
  for (const LineBuffer& buffer : line_buffers(graph, group.tiling, group.stripes, group.windows)) {
    lasting += buffer.ring_rows * buffer.row_bytes;
    const Range own{buffer.layers.begin + (buffer.overwrites >= 0 ? 1 : 0), buffer.layers.end};
    if (buffer.step_rows > 0)
      add(own.shifted(-graph.layers().begin), buffer.step_rows * buffer.row_bytes);
  }
  for (const GroupGraph::Line& line : graph.lines()) {
    if (line.kept && line.maker >= 0 && !graph.overwritten())
      lasting += graph.flow().bytes(line.value, graph.samples());
  }
  for (const auto& [member, cost] : costs | std::views::enumerate)
    add(group.tiling.pipelined ? Range{0, std::ssize(costs)} : Range{member, member + 1},
        cost.scratch_bytes);
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return lasting + std::ranges::max(changes);
}

std::vector<bool> weights_to_hold(const TiledGroup& group, std::span<const PieceCost> costs,
                                  int64_t capacity, double share) {
  std::vector<bool> holds(costs.size());
  if (group.stripes.steps() * group.graph.passes(group.tiling) ==
      group.graph.channel_parts(group.tiling)) {
    return holds;  // Each weight is used by one piece.
  }
  std::vector<size_t> order(costs.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return -costs[i].weight_bytes; });
  std::vector<int64_t> later_window(order.size() + 1);
  int64_t all_bytes = 0;
  for (size_t i = order.size(); i-- > 0;) {
    later_window[i] = std::max(later_window[i + 1], costs[order[i]].weight_window);
    all_bytes += costs[order[i]].weight_bytes;
  }
  int64_t held = 0, window = 0;
  for (size_t i = 0; i < order.size() && costs[order[i]].weight_bytes > 0; ++i) {
    const PieceCost& cost = costs[order[i]];
    holds[order[i]] =
        all_bytes <= capacity ||
        (held + cost.weight_bytes + std::max(window, later_window[i + 1]) <= capacity &&
         ratio(held + cost.weight_bytes, capacity) <= share);
    if (holds[order[i]]) {
      held += cost.weight_bytes;
    } else {
      window = std::max(window, cost.weight_window);
    }
  }
  return holds;
}

Estimate estimate_in_order(const TiledGroup& group, std::span<const PieceCost> alone,
                           const std::vector<bool>& holds_weights, bool is_first_run,
                           const Estimator& estimator, Estimate total) {
  const GroupGraph& graph = group.graph;
  const Stripes& stripes = group.stripes;
  const std::vector<double> traffic = row_traffic(group, estimator.target());
  const int64_t parts = graph.channel_parts(group.tiling), passes = graph.passes(group.tiling);
  // A compact stream's blocks are cut where their rows change buffers.
  const int64_t copies = code_copies(stripes.steps()) * code_copies(group.tiling.strips) *
                         (group.tiling.compact ? 2 : 1);
  const std::vector<PieceCost> costs = with_overlap(group, alone, estimator.target());
  int64_t held = 0;
  for (const auto& [cost, holds] : std::views::zip(costs, holds_weights))
    held += holds ? cost.weight_bytes : 0;

  // Rows that have a ring can move while other pieces run. The first and the last cannot.
  const bool has_rings = stripes.steps() > 1 || (passes > 1 && !group.tiling.compact);
  total.buffered = 0;
  const Estimate before = total;
  double stripe_bytes = 0;
  for (const auto& [line, bytes] : traffic | std::views::enumerate)
    stripe_bytes +=
        bytes * static_cast<double>(stripes.step(stripes.steps() / 2)[line].made.size());
  constexpr double kRowRounds = 8;  // Of a usual piece. Its transfers come a round at a time.
  if (stripe_bytes > 0)
    estimator.add_stall(total,
                        stripe_bytes / kRowRounds * static_cast<double>(has_rings ? 1 : passes));

  std::vector<bool> has_weights(costs.size()), has_code(costs.size(), !is_first_run);
  const auto add_step = [&](std::span<const RowStep> step) {
    for (const auto& [index, member] : graph.members() | std::views::enumerate) {
      const PieceCost& cost = costs[index];
      const int64_t rows = step[member.line].made.size();
      const double features =
          feature_bytes(group, index, step, traffic) + static_cast<double>(cost.direct_bytes);
      if (rows == 0) continue;
      int64_t early = !holds_weights[index] ? cost.loaded_bytes
                      : has_weights[index]  ? 0
                                            : cost.weight_bytes;
      if (!has_code[index])
        early += estimator.add_program(total, copies * cost.code_bytes, parts * cost.table_bytes);
      has_weights[index] = has_code[index] = true;
      const Traffic moved{static_cast<double>(early), features, has_rings ? stripe_bytes : 0};
      estimator.add(total, cost, share_of(group, index, rows), moved,
                    held + (holds_weights[index] ? 0 : cost.weight_window));
      total.feature_bytes += features;
    }
  };
  add_repeatedly(total, parts, [&](bool) {
    has_weights.assign(costs.size(), false);
    add_repeatedly(total, passes / parts, [&](bool) {
      for (int64_t step = 0; step < stripes.steps(); ++step)
        add_repeatedly(total, stripes.repeats(step), [&](bool) { add_step(stripes.step(step)); });
    });
  });
  if (estimator.needs_dram(before, total))
    total.prefetched = std::min(total.prefetched, before.prefetched);
  return total;
}

Estimate estimate_pipeline(const TiledGroup& group, std::span<const PieceCost> costs,
                           const CostModel& model, const Estimator& estimator, Estimate total) {
  const GroupGraph& graph = group.graph;
  const Target& target = estimator.target();
  const std::vector<double> traffic = row_traffic(group, target);
  const auto latency = static_cast<double>(target.dram.latency_cycles);
  std::vector<double> core_free(target.cores.count), core_busy(target.cores.count);
  std::vector<std::vector<double>> row_times(graph.lines().size());  // When each is in the SRAM.
  double fetched_bytes = 0, port_cycles = 0, end = 0;
  const Estimate before = total;
  for (int64_t index = 0; index < group.stripes.steps(); ++index) {
    const std::span<const RowStep> step = group.stripes.step(index);
    for (const auto& [line, rows] : step | std::views::enumerate) {
      if (!graph.lines()[line].fetched) continue;
      fetched_bytes += traffic[line] * static_cast<double>(rows.made.size());
      row_times[line].resize(rows.made.end, latency + estimator.dram_cycles(fetched_bytes));
    }
    for (const auto& [i, member] : graph.members() | std::views::enumerate) {
      const Range rows = step[member.line].made;
      if (rows.empty()) continue;
      double ready = 0, done = 0;
      for (const auto& [line, read] : member.inputs) {
        const int64_t needed = rows.begin / member.rows * graph.extent(line).rows +
                               read->rows.needed_end(rows.begin % member.rows + rows.size());
        if (needed > 0) ready = std::max(ready, row_times[line][needed - 1]);
      }
      const PieceCost& cost = costs[i];
      const double share = share_of(group, i, rows.size());
      for (const auto& [core, load] : model.cores(member.layer)) {
        const double cycles = load * share * (cost.cycles - cost.fixed_cycles);
        core_free[core] = std::max(core_free[core], ready) + cycles;
        core_busy[core] += cycles;
        done = std::max(done, core_free[core] + cost.fixed_cycles);
      }
      row_times[member.line].resize(rows.end, done);
      end = std::max(end, done + (traffic[member.line] > 0 ? latency : 0));
      port_cycles += share * ratio(cost.sram_bytes, target.sram.bytes_per_cycle);
      const double features = feature_bytes(group, i, step, traffic);
      estimator.count(total, cost, share, features);
      total.feature_bytes += features;
    }
  }
  // The code of one image repeats, but for the images that fill and drain the pipeline.
  for (const auto& [cost, member] : std::views::zip(costs, std::views::iota(0))) {
    const int64_t pieces = ceil_div(graph.members()[member].rows, group.stripes.height(member));
    estimator.add_program(total,
                          cost.code_bytes * code_copies(pieces) * code_copies(graph.images()),
                          cost.table_bytes);
  }
  // Each image beyond those that were followed takes the time of the busiest resource.
  const double shared =
      std::max(port_cycles, estimator.dram_cycles(total.dram_bytes - before.dram_bytes));
  const double more = ratio(graph.images(), group.stripes.images()) - 1;
  total = total.repeated(before, more);
  total.cycles += std::max(end, shared) + more * std::max(std::ranges::max(core_busy), shared);
  return total;
}

}  // namespace cimc::inline midend
