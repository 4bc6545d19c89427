#include "backend/place/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "backend/place/seating.h"
#include "midend/traits.h"
#include "support/error.h"

namespace cimc::inline backend {
namespace {

int64_t cell_count(const Target& target) {
  return target.cores.count * target.cores.arrays * target.array.rows * target.array.cols;
}

int64_t total_cells(std::span<const LayerRef> layers, const Target& target) {
  int64_t cells = 0;
  for (const LayerRef& ref : layers) cells += least_cells(ref, target);
  return cells;
}

/// A pipeline goes at the pace of its slowest shard. So each layer takes enough copies to keep its
/// shards within a limit, in the layout that costs least when an array has a price.
class Placer {
 public:
  Placer(std::span<const LayerRef> layers, const PlanOptions& options, const Estimator& estimator)
      : layers_(layers), estimator_(estimator), target_(estimator.target()) {
    for (const LayerRef& ref : layers) layouts_.push_back(layouts_of(ref, options, estimator));
  }

  std::vector<Placement> run() && {
    std::vector<Placement> placements;
    if (std::ranges::any_of(layouts_, &std::vector<Layout>::empty)) return placements;
    double limit = 0;
    for (const std::vector<Layout>& layouts : layouts_)
      limit = std::max(limit, std::ranges::min_element(layouts, {}, [](const Layout& l) {
                                return l.area;
                              })->alone.cycles);
    std::vector<LayoutChoice> previous;
    const auto finest = static_cast<double>(target_.array.activation_cycles) / 2;
    for (limit = std::max(limit, finest); limit >= finest; limit *= kLimitStep) {
      if (!find_cheapest_fit(limit)) break;
      if (chosen_ != std::exchange(previous, chosen_))
        placements.push_back(seat_evenly(chosen_, target_));
      if (target_.cores.count == 1) break;
    }
    return placements;
  }

 private:
  static constexpr double kLimitStep = 0.75;  // The finest that changes a small count of copies.

  const LayoutCost& cost(const LayerRef& ref, const Layout& layout, int64_t copies) {
    const auto [entry, is_new] = costs_.try_emplace({&layout, copies});
    if (is_new)
      entry->second =
          cost_of(layout, copies, ref.graph->values[ref.layer->output].extent.images, estimator_);
    return entry->second;
  }

  std::vector<LayoutChoice> choose(double limit, double price) {
    std::vector<LayoutChoice> choices;
    for (const auto& [ref, layouts] : std::views::zip(layers_, layouts_)) {
      const int64_t smallest =
          std::ranges::min_element(layouts, {}, &Layout::shard_size)->shard_size;
      LayoutChoice& best = choices.emplace_back(ref.layer);
      double least = HUGE_VAL;
      for (const Layout& layout : layouts) {
        if (layout.shard_size > std::max(largest_shard_, smallest)) continue;
        const double needed = std::ceil(layout.alone.cycles / limit);
        const int64_t copies =
            std::llround(std::clamp(needed, 1.0, static_cast<double>(layout.most_copies)));
        const double rent = price * layout.area * static_cast<double>(copies);
        if (layout.alone.score + rent >= least) continue;
        const auto [cycles, score] = cost(ref, layout, copies);
        const double total =
            score + std::max(cycles - limit, 0.0) * overrun_weight(layout, copies) + rent;
        if (total < least) best = {ref.layer, &layout, copies, cycles}, least = total;
      }
    }
    return choices;
  }

  /// A shard that cannot keep to the limit holds up all cores. One that only rounding takes past it
  /// is evened out by the others on its core.
  double overrun_weight(const Layout& layout, int64_t copies) const {
    return copies == layout.most_copies ? 1 : ratio(copies, target_.cores.count);
  }

  /// Chooses at the lowest price for an array at which all that the layers ask for fits.
  bool find_cheapest_fit(double limit) {
    std::vector<LayoutChoice> failed;
    const auto fits = [&](double price) {
      std::vector<LayoutChoice> choices = choose(limit, price);
      if (choices == chosen_) return true;
      int64_t cells = 0;
      for (const auto& [layer, layout, copies, cycles] : choices)
        cells += copies * layout->mapping.cells * layout->mapping.out_slices();
      if (cells > cell_count(target_) || choices == failed) return false;
      const bool is_seated = can_seat(choices, target_);
      (is_seated ? chosen_ : failed) = std::move(choices);

      return is_seated;
    };
    double low = 1e-2, high = 1e16;
    if (fits(low)) return true;
    // On a nearly full chip, small shards fill the gaps that large ones leave on each core.
    while (!fits(high)) {
      if (largest_shard_ == 1) return false;
      largest_shard_ = std::max<int64_t>(std::min(largest_shard_, target_.cores.arrays) / 2, 1);
    }
    while (high > 2 * low) {
      const double middle = std::sqrt(low * high);
      (fits(middle) ? high : low) = middle;
    }
    return true;
  }

  std::span<const LayerRef> layers_;
  const Estimator& estimator_;
  const Target& target_;
  std::vector<std::vector<Layout>> layouts_;  // By layer.
  std::vector<LayoutChoice> chosen_;          // The last that fitted.
  int64_t largest_shard_ = INT64_MAX;
  std::map<std::pair<const Layout*, int64_t>, LayoutCost> costs_;  // By the count of copies.
};

}  // namespace

int64_t least_cells(const LayerRef& ref, const Target& target) {
  const bool on_arrays = traits_of(*ref.graph, *ref.layer).on_arrays;
  return on_arrays ? conv_shape(*ref.graph, *ref.layer, target).cells() : 0;
}

std::vector<Placement> place(std::span<const LayerRef> layers, const PlanOptions& options,
                             const Estimator& estimator) {
  if (total_cells(layers, estimator.target()) > cell_count(estimator.target())) return {};
  return Placer(layers, options, estimator).run();
}

void refuse_placement(std::span<const LayerRef> layers, std::string_view network,
                      const Target& target) {
  const auto cells = [&](const LayerRef& ref) { return least_cells(ref, target); };
  std::vector sorted(std::from_range, layers);
  std::ranges::stable_sort(sorted, std::greater{}, cells);
  std::string largest;
  for (const LayerRef& ref : sorted | std::views::take(3)) {
    if (cells(ref) > 0)
      largest += fmt::format("{}'{}' {}", largest.empty() ? "" : ", ", ref.layer->name, cells(ref));
  }
  const int64_t need = total_cells(layers, target);
  const bool has_cells = need <= cell_count(target);
  throw Error(network,
              fmt::format("it needs {} cells{}, and {} has {} (its largest layers: {})", need,
                          has_cells ? " and the gaps between their rectangles" : "", target.name,
                          cell_count(target), largest),
              fmt::format("it does not fit, so add arrays or cores{}, or use a rewritable target",
                          has_cells ? ", or SRAM for the sums that cores share" : ""));
}

}  // namespace cimc::inline backend
