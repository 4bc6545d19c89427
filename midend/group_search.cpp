#include "midend/group_search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "midend/counts.h"
#include "midend/group_cost.h"

namespace cimc::inline midend {
namespace {

/// The heights worth trying for stripes of a map of `rows`, rising to `rows` itself. They are
/// round, so that they still divide evenly after strides and into tiles.
std::vector<int64_t> stripe_heights(int64_t rows, int64_t unit) {
  std::vector<int64_t> heights;
  for (int64_t height = 1, step = 1; height < rows; height += step) {
    if (height % unit == 0 || unit % height == 0) heights.push_back(height);
    if (height == 2 || height == 8 || (height >= 32 && height == 8 * step)) step *= 2;
  }
  heights.push_back(rows);
  return heights;
}

/// Nothing if a piece cannot run as direct work.
std::optional<std::vector<PieceCost>> piece_costs(const Planning& planning, Range layers,
                                                  std::span<const Work> usual) {
  std::vector<PieceCost> costs;
  for (const auto& [index, work] : usual | std::views::enumerate) {
    const std::optional<PieceCost>& cost = planning.costs.cost(layers.begin + index, work);
    if (!cost) return std::nullopt;
    costs.push_back(*cost);
  }
  return costs;
}

/// Gives `use(tiled, costs)` for a group that has been planned.
auto with_tiled(const Planning& planning, const Group& group, auto use) {
  const GroupGraph graph(planning.flow, group.layers, planning.spaces, planning.samples);
  const Stripes stripes(graph, group.tiling, Detail::kSampled);
  return use(
      TiledGroup{graph, group.tiling, stripes, line_windows(graph, group.tiling, Detail::kSampled)},
      piece_costs(planning, group.layers, group.usual).value());
}

class TilingSearch {
 public:
  TilingSearch(const Planning& planning, Range layers, const Estimate& before)
      : planning_(planning),
        graph_(planning.flow, layers, planning.spaces, planning.samples),
        before_(before),
        room_(planning.capacity - planning.kept_before[layers.begin]),
        rows_(graph_.members()[0].rows) {}

  std::optional<GroupPlan> best(bool must_stream) && {
    if (graph_.images() == 0) return std::nullopt;
    heights_ = stripe_heights(must_stream ? ceil_div(rows_, 2) : rows_, stripe_unit(graph_));
    const Tiling whole{.images = graph_.images(), .height = rows_};
    const bool is_alone = graph_.members().size() == 1;
    const bool fits_whole = !must_stream && consider(whole);
    if (!fits_whole || !is_alone) cut_pixels(0, must_stream);
    if (!fits_whole && is_alone && !must_stream) {
      cut_channels();
      if (!best_ || (graph_.passes(best_->group.tiling) > 1 && reads_whole_pixels()))
        consider({.images = whole.images, .height = rows_, .direct = true});
    }
    if (best_ && !must_stream) stagger(best_->group.tiling.strips);
    if (best_) best_->group.stream |= must_stream;
    return std::move(best_);
  }

  std::vector<GroupPlan> pipelines() && {
    std::vector<GroupPlan> plans;
    if (graph_.images() == 0) return plans;
    double best = HUGE_VAL;
    for (const int64_t height : stripe_heights(rows_, 1) | std::views::reverse) {
      Tiling tiling{.images = graph_.images(),
                    .height = height,
                    .pipelined = true,
                    .heights = even_heights(ceil_div(rows_, height))};
      const std::vector<LineWindow> windows = line_windows(graph_, tiling, Detail::kSampled);
      std::optional<GroupPlan> plan = price(tiling, windows);
      tiling.compact = true;
      if (!plan) plan = price(tiling, windows);
      if (!plan) continue;
      if (score(*plan) > tuning::kModelError * best) break;
      best = std::min(best, score(*plan));
      plans.push_back(*std::move(plan));
    }
    return plans;
  }

 private:
  double score(const GroupPlan& plan) const { return planning_.estimator.score(plan.after); }

  /// Direct work fetches each run of channels apart, at a burst or more for each. Its cost assumes
  /// one run for each pixel.
  bool reads_whole_pixels() const {
    const auto& parts = graph_.flow().graph().layers[graph_.layers().begin].input.parts;
    return parts.size() == 1 && parts[0].step == 1;
  }

  /// By layer of a pipeline: of the heights that get through an image in `steps` steps or a few
  /// less, the one that its tiles and copies divide best.
  std::vector<int64_t> even_heights(int64_t steps) const {
    std::vector<int64_t> heights;
    for (const GroupGraph::Member& member : graph_.members()) {
      const Extent& out = graph_.extent(member.line);
      const int64_t least = ceil_div(out.rows, steps);
      const int64_t most =
          std::min(out.rows, round_up(least + least / 3, planning_.costs.grain(member.layer).rows));
      const auto cycles = [&](int64_t rows) {
        const auto of = [&](int64_t part) {
          const PieceCost& cost =
              planning_.costs.cost(member.layer, {1, part, out.cols, out.channels}).value();
          return cost.cycles - cost.fixed_cycles;
        };
        return static_cast<double>(out.rows / rows) * of(rows) +
               (out.rows % rows > 0 ? of(out.rows % rows) : 0);
      };
      int64_t best = least;
      for (int64_t rows = least + 1; rows <= most; ++rows) {
        if (cycles(rows) < 0.99 * cycles(best)) best = rows;
      }
      heights.push_back(best);
    }
    return heights;
  }

  const Stripes& stripes(const Tiling& tiling) {
    return stripes_.try_emplace({tiling.height, tiling.staggered}, graph_, tiling, Detail::kSampled)
        .first->second;
  }

  bool fits(const Tiling& tiling, std::span<const LineWindow> windows) {
    return sram_bytes({graph_, tiling, stripes(tiling), windows}, {}) <= room_;
  }

  std::optional<GroupPlan> price(const Tiling& tiling, std::span<const LineWindow> windows) {
    if (!fits(tiling, windows)) return std::nullopt;
    const TiledGroup tiled{graph_, tiling, stripes(tiling), windows};
    const bool interleaves = tiled.stripes.steps() > 1 || tiling.strips > 1;
    Group group{graph_.layers(), tiling, interleaves && graph_.members().size() > 1,
                usual_work(tiled)};
    const auto costs = piece_costs(planning_, group.layers, group.usual);
    if (!costs || sram_bytes(tiled, *costs) > room_) return std::nullopt;

    const Estimator& estimator = planning_.estimator;
    std::optional<GroupPlan> best;
    for (const double share : tuning::kHeldShares) {
      std::vector<bool> holds =
          weights_to_hold(tiled, *costs, estimator.target().weight_buffer.bytes(), share);
      if (holds == std::exchange(group.holds_weights, holds)) continue;
      const Estimate after =
          tiling.pipelined ? estimate_pipeline(tiled, *costs, planning_.costs, estimator, before_)
                           : estimate_in_order(tiled, *costs, holds, true, estimator, before_);
      if (!best || estimator.score(after) < score(*best)) best = {group, after};
    }
    return best;
  }

  /// The tiling's score, if it fits.
  std::optional<double> consider(const Tiling& tiling, std::span<const LineWindow> windows) {
    std::optional<GroupPlan> plan = price(tiling, windows);
    if (!plan) return std::nullopt;
    const double found = score(*plan);
    if (!best_ || found < score(*best_)) best_ = std::move(plan);
    return found;
  }
  std::optional<double> consider(const Tiling& tiling) {
    return consider(tiling, line_windows(graph_, tiling, Detail::kSampled));
  }

  /// Goes down from the tallest stripes that fit, for as long as that pays. Gives the best score.
  std::optional<double> cut_rows(Tiling tiling) {
    const std::vector<LineWindow> windows = line_windows(graph_, tiling, Detail::kSampled);
    std::optional<double> best;
    auto shortest = heights_.begin();
    for (const bool compact : {false, true}) {
      if (compact && graph_.members().size() == 1) break;  // Nothing would hide its transfers.
      tiling.compact = compact;
      const auto too_tall = std::partition_point(shortest, heights_.end(), [&](int64_t height) {
        tiling.height = height;
        return fits(tiling, windows);
      });
      std::optional<double> previous;
      for (auto height = too_tall; height != shortest;) {
        tiling.height = *--height;
        const std::optional<double> found = consider(tiling, windows);
        if (!found) continue;
        best = std::min(best.value_or(*found), *found);
        if (previous && *found >= *previous) break;
        previous = found;
      }
      shortest = too_tall;
    }
    return best;
  }

  /// Only a block or two of a vector layer overlap in each step, so this goes up from the shortest.
  void stagger(int64_t strips) {
    const auto members = std::views::iota(int64_t{0}, graph_.layers().size());
    const auto on_arrays = [&](int64_t member) { return graph_.on_arrays(member); };
    if (std::ranges::all_of(members, on_arrays) || std::ranges::none_of(members, on_arrays)) return;
    Tiling tiling{.strips = strips, .staggered = true};
    const std::vector<LineWindow> windows = line_windows(graph_, tiling, Detail::kSampled);
    double previous = HUGE_VAL;
    for (const int64_t height : heights_) {
      if (height < stripe_unit(graph_)) continue;
      tiling.height = height;
      const std::optional<double> found = consider(tiling, windows);
      if (!found || *found >= std::exchange(previous, *found)) return;
    }
  }

  /// Narrower strips allow taller stripes, which pays until their halos cost more.
  void cut_pixels(int64_t channels, bool must_stream) {
    for (const int64_t passes : counts_up_to(graph_.images())) {
      const int64_t images = ceil_div(graph_.images(), passes);
      if (images == 1 || must_stream) break;
      if (passes == 1 && channels == 0) continue;
      Tiling tiling{.channels = channels, .images = images, .height = rows_};
      if (consider(tiling)) break;
      tiling.compact = true;
      consider(tiling);
    }
    std::optional<double> previous;
    int64_t tried = 0;
    for (const int64_t count : counts_up_to(graph_.strip_cols())) {
      const int64_t strips = ceil_div(graph_.strip_cols(), ceil_div(graph_.strip_cols(), count));
      if (strips == std::exchange(tried, strips)) continue;
      const std::optional<double> found = cut_rows({.channels = channels, .strips = strips});
      if (previous && (!found || *found >= *previous)) return;
      previous = found;
      // Strips have nothing to add to stripes that are as tall as they can be.
      if (found && best_->group.tiling.height == heights_.back()) return;
    }
  }

  /// Fewer channels at a time need less SRAM, and less of the weight buffer.
  void cut_channels() {
    const int64_t layer = graph_.layers().begin, grain = planning_.costs.grain(layer).channels;
    const int64_t weights = planning_.flow.traits(layer).weights;
    const int64_t all = planning_.flow.output_extent(layer).channels;
    for (int64_t channels = all; channels > grain;) {
      const bool weights_fit =
          weights * channels / all <= planning_.estimator.target().weight_buffer.bytes();
      if (best_ && weights_fit) return;
      channels = round_up(ceil_div(channels, 2), grain);
      cut_pixels(channels, false);
    }
  }

  const Planning& planning_;
  GroupGraph graph_;
  Estimate before_;
  int64_t room_, rows_;
  std::vector<int64_t> heights_;
  std::map<std::pair<int64_t, bool>, Stripes> stripes_;  // By height and staggering.
  std::optional<GroupPlan> best_;
};

}  // namespace

std::optional<GroupPlan> plan_group(const Planning& planning, Range layers, const Estimate& before,
                                    bool must_stream) {
  return TilingSearch(planning, layers, before).best(must_stream);
}

std::vector<GroupPlan> plan_pipelines(const Planning& planning) {
  return TilingSearch(planning, {0, planning.flow.layer_count()}, {}).pipelines();
}

void hold_weights(const Planning& planning, Group& group, double share) {
  with_tiled(planning, group, [&](const TiledGroup& tiled, std::span<const PieceCost> costs) {
    group.holds_weights =
        weights_to_hold(tiled, costs, planning.estimator.target().weight_buffer.bytes(), share);
  });
}

Estimate estimate_group(const Planning& planning, const Group& group, const Estimate& before,
                        bool is_first_run) {
  return with_tiled(planning, group,
                    [&](const TiledGroup& tiled, std::span<const PieceCost> costs) {
                      return estimate_in_order(tiled, costs, group.holds_weights, is_first_run,
                                               planning.estimator, before);
                    });
}

int64_t least_sram_bytes(const Planning& planning, int64_t layer) {
  const GroupGraph graph(planning.flow, {layer, layer + 1}, planning.spaces, planning.samples);
  const Tiling smallest{.channels = planning.costs.grain(layer).channels,
                        .strips = graph.strip_cols()};
  const Stripes stripes(graph, smallest, Detail::kSampled);
  const std::vector<LineWindow> windows = line_windows(graph, smallest, Detail::kSampled);
  const TiledGroup tiled{graph, smallest, stripes, windows};
  return sram_bytes(tiled, piece_costs(planning, graph.layers(), usual_work(tiled)).value());
}

}  // namespace cimc::inline midend
