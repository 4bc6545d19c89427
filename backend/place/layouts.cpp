#include "backend/place/layouts.h"

#include <algorithm>
#include <cmath>

#include "backend/tiling/vector_blocking.h"
#include "machine/target/devices.h"
#include "midend/traits.h"

namespace cimc::inline backend {
namespace {

/// How many of the mapping's largest sub-operators one array holds.
int64_t sub_operators_per_array(const Mapping& mapping, const Target::Array& array) {
  return (array.rows / std::min(mapping.tile.rows(), array.block_rows)) *
         (array.cols / std::min(mapping.tile.cols(), array.block_cols));
}

/// The arrays that one copy takes, counting half of what it leaves too small for its like.
double area_of(const Mapping& mapping, const Target::Array& array) {
  const int64_t rows =
      std::min(ceil_div(mapping.written_rows, mapping.sub_operators), array.block_rows);
  const int64_t cols = std::min(mapping.tile.cols(), array.block_cols);
  return static_cast<double>(mapping.out_slices()) *
         (ratio(mapping.cells, array.rows * array.cols) +
          ratio(mapping.sub_operators, (array.rows / rows) * (array.cols / cols))) /
         2;
}

int64_t tile_count(const Mapping& mapping) {
  const ConvShape& shape = mapping.shape;
  return shape.y.phases * mapping.tile.y.sweep(shape.y.phase_outputs()) * shape.x.phases *
         mapping.tile.x.sweep(shape.x.phase_outputs());
}

/// The mappings that none beats on both area and activations, give or take the model's error.
std::vector<Mapping> pareto_front(std::vector<Mapping> mappings, const Target& target) {
  std::ranges::stable_sort(mappings, {},
                           [&](const Mapping& m) { return area_of(m, target.array); });
  double fewest = HUGE_VAL;
  std::vector<Mapping> kept;
  for (const Mapping& m : mappings) {
    const auto activations = static_cast<double>(m.sub_operators * m.out_slices() * tile_count(m));
    if (activations <= tuning::kModelError * fewest) kept.push_back(m);
    fewest = std::min(fewest, activations);
  }
  return kept;
}

/// The zeros of a tile are cells too, and on most analog devices each adds errors but no signal, so
/// the automatic choice lets them be half at most. Each of a tile's pixels also has errors of its
/// own, which lay a pattern over the map; a kernel of few weights averages too few to bear that.
/// On large maps such care would take most of the network's time, for a fraction of a decibel.
std::vector<Mapping> quiet_enough(std::vector<Mapping> mappings, const Target& target,
                                  const PlanOptions& options) {
  constexpr int64_t kLargeMap = int64_t{48} * 48, kFewWeights = 32;
  const auto is_noisy = [](const Mapping& m) {
    const Tile& t = m.tile;
    if (m.shape.y.outputs * m.shape.x.outputs > kLargeMap) return false;
    if (t.groups > 1 || t.in_channels * t.out_channels == 1) return false;
    const bool few = m.in_slices * (t.compact_rows() - t.bias_rows) < kFewWeights;
    return 2 * m.weight_cells < m.cells || (few && t.y.outputs() * t.x.outputs() > 1);
  };
  if (target.analog && zero_cells_are_noisy(*target.analog) &&
      options.mapping == MappingKind::kAuto && options.objective != Objective::kActivations &&
      !std::ranges::all_of(mappings, is_noisy)) {
    std::erase_if(mappings, is_noisy);
  }
  return mappings;
}

/// `times` pieces of `work`.
std::optional<LayoutCost> price(const Layout& layout, int64_t copies, const Work& work,
                                double times, const Estimator& estimator) {
  const Target& target = estimator.target();
  const Mapping& mapping = layout.mapping;
  Replication replication{copies, layout.shard_size};
  replication.most_on_a_core =
      layout.shard_size *
      ceil_div(mapping.out_slices() * replication.shards(mapping), target.cores.count);
  return block_stationary(mapping, replication, work, estimator)
      .transform([&](const Blocking& blocking) {
        const PieceCost& cost = blocking.cost;
        const double shared =
            ratio(cost.activations * target.array.activation_cycles, target.cores.count) +
            ratio(cost.sram_bytes, target.sram.bytes_per_cycle);
        return LayoutCost{
            times * (cost.cycles - cost.fixed_cycles),
            times * estimator.score(PieceCost{
                        .cycles = shared, .energy = cost.energy, .activations = cost.activations})};
      });
}

void add_layouts(std::vector<Layout>& layouts, const Mapping& mapping, const Work& whole,
                 const Estimator& estimator) {
  const Target& target = estimator.target();
  const int64_t cores = target.cores.count, subs = mapping.sub_operators;
  for (const int64_t most : counts_up_to(subs)) {
    if (cores == 1 && most < subs) continue;
    if (cores > 1 && most > target.cores.arrays * sub_operators_per_array(mapping, target.array))
      return;
    const int64_t shards = ceil_div(subs, most);
    Layout layout{.mapping = mapping,
                  .shard_size = ceil_div(subs, shards),
                  .most_copies = std::clamp<int64_t>(cores / (mapping.out_slices() * shards), 1,
                                                     whole.images * tile_count(mapping)),
                  .area = area_of(mapping, target.array)};
    if (const auto cost = price(layout, 1, whole, 1, estimator))
      layouts.emplace_back(layout).alone = *cost;
  }
}

}  // namespace

LayoutCost cost_of(const Layout& layout, int64_t copies, int64_t images,
                   const Estimator& estimator) {
  const LayoutCost ideal{layout.alone.cycles / static_cast<double>(copies), layout.alone.score};
  if (layout.area == 0 || estimator.target().cores.count == 1) return ideal;
  const ConvShape& shape = layout.mapping.shape;
  const int64_t rows =
      std::min(shape.y.outputs, round_up(ceil_div(shape.y.outputs, tuning::kUsualStripes),
                                         layout.mapping.tile.y.advance * shape.y.phases));
  return price(layout, copies, {1, rows, shape.x.outputs, shape.channels()},
               ratio(images * shape.y.outputs, rows), estimator)
      .value_or(ideal);
}

std::vector<Layout> layouts_of(const LayerRef& ref, const PlanOptions& options,
                               const Estimator& estimator) {
  const Target& target = estimator.target();
  const auto& [graph, layer] = ref;
  const Extent& out = graph->values[layer->output].extent;
  const Work whole{out.images, out.rows, out.cols, out.channels};
  if (!traits_of(*graph, *layer).on_arrays) {
    // Its core's drains queue behind it, so it holds up an array as well as a vector unit.
    const auto blocking = block_vector(*graph, *layer, whole, 1, estimator);
    return {
        {.most_copies = target.cores.count, .alone = {blocking ? 2 * blocking->cost.cycles : 0}}};
  }
  std::vector<Layout> layouts;
  const std::vector<Mapping> all =
      mapping_candidates(conv_shape(*graph, *layer, target), target, options, layer->name);
  for (const Mapping& mapping : pareto_front(quiet_enough(all, target, options), target))
    add_layouts(layouts, mapping, whole, estimator);
  return layouts;
}

}  // namespace cimc::inline backend
