#include "backend/tiling/vector_blocking.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "midend/traits.h"

namespace cimc::inline backend {
namespace {

/// What a block of a layer reads.
class Footprints {
 public:
  Footprints(const Graph& graph, const Layer& layer)
      : traits(traits_of(graph, layer)),
        rows_(row_map(layer, graph.values[layer.output].extent)),
        cols_(col_map(layer, graph.values[layer.output].extent)),
        operand_(operand_extent(graph, layer)) {}

  int64_t input_bytes(int64_t rows, int64_t cols, int64_t channels) const {
    return rows_.reach(rows) * cols_.reach(cols) * traits.phases * channels;
  }
  int64_t operand_bytes(int64_t rows, int64_t cols, int64_t channels) const {
    return std::min(rows, operand_.rows) * std::min(cols, operand_.cols) *
           std::min(channels, operand_.channels);
  }

  Traits traits;

 private:
  AxisMap rows_, cols_;
  Extent operand_;
};

class VectorBlocker {
 public:
  VectorBlocker(const Graph& graph, const Layer& layer, const Work& work, int64_t cores,
                const Estimator& estimator)
      : reads_(graph, layer),
        pool_(std::get_if<Pool>(&layer.op)),
        result_bytes_(graph.values[layer.output].bytes),
        work_(work),
        planes_(work, 1, 1),
        cores_(cores),
        estimator_(estimator),
        target_(estimator.target()) {}

  std::optional<Blocking> run() && {
    for (const bool halves : {true, false}) {
      Blocking start{.halves_local = halves,
                     .halves_sums = halves,
                     .kernel_rows = pool_ != nullptr ? pool_->y.kernel : 1,
                     .kernel_cols = pool_ != nullptr ? pool_->x.kernel : 1};
      const BlockLimits limits = block_limits(start, work_, target_);
      for (start.channels = work_.channels;; start.channels = ceil_div(start.channels, 2)) {
        const int64_t most = std::min(ceil_div(work_.channels, start.channels), cores_);
        for (start.slices = most;; start.slices = 1) {
          search(start, limits);
          if (start.slices == 1) break;
        }
        if (start.channels == 1 || (best_ && start.channels < 2 * kWideEnough)) break;
      }
      if (pool_ != nullptr &&
          reads_.input_bytes(1, 1, std::min(work_.channels, kWideEnough)) > limits.local) {
        consider(in_parts(start, limits));
      }
      if (best_) break;
    }
    return best_;
  }

 private:
  static constexpr int64_t kWideEnough = 32;  // Channels. Fewer make for short runs of bytes.

  void search(const Blocking& start, const BlockLimits& limits) {
    const auto most_rows = [&](int64_t cols) {
      const auto fits = [&](int64_t rows) {
        return reads_.input_bytes(rows, cols, start.channels) +
                       reads_.operand_bytes(rows, cols, start.channels) <=
                   limits.local &&
               (!work_.direct || rows * cols * start.channels <= limits.sums);
      };
      return *std::ranges::partition_point(std::views::iota(int64_t{1}, work_.rows + 1), fits) - 1;
    };
    double previous = HUGE_VAL;
    for (int64_t teams = cores_ / start.slices; teams > 0; teams /= 2) {
      double least = HUGE_VAL;
      for_each_grid(planes_, 1, 1, teams, most_rows, [&](const Grid& grid) {
        Blocking b = start;
        b.grid = grid;
        b.input_bytes = reads_.input_bytes(grid.rows.largest(work_.rows),
                                           grid.cols.largest(work_.cols), b.channels);
        least = std::min(least, consider(b));
      });
      if (least >= std::exchange(previous, least)) return;
    }
  }

  /// One output at a time. A core adds the parts of its window to partial sums of its own.
  Blocking in_parts(Blocking b, const BlockLimits& limits) const {
    const int64_t room = target_.sram.bytes() / 4 / cores_ / kSumBytes;
    b.channels = std::clamp<int64_t>(std::min({limits.local / 8, limits.sums, room}), 1,
                                     ceil_div(work_.channels, cores_));
    b.slices = std::min(ceil_div(work_.channels, b.channels), cores_);
    b.grid.cols.ways = std::min(cores_ / b.slices, work_.cols);
    const int64_t pixels = limits.local / b.channels - 1;  // One is for the second operand.
    const auto taps_in = [](int64_t span, const Window& window) {
      return std::clamp<int64_t>((span - 1) / window.dilation + 1, 1, window.kernel);
    };
    b.kernel_cols = taps_in(pixels, pool_->x);
    const int64_t width = (b.kernel_cols - 1) * pool_->x.dilation + 1;
    b.kernel_rows = taps_in(pixels / width, pool_->y);
    b.input_bytes = ((b.kernel_rows - 1) * pool_->y.dilation + 1) * width * b.channels;
    b.partials = {b.cores(), kSumBytes * b.channels};
    return b;
  }

  double consider(Blocking b) {
    const int64_t rows = b.grid.rows.largest(work_.rows), cols = b.grid.cols.largest(work_.cols);
    b.sums = rows * cols * b.channels;
    b.operand_bytes = reads_.operand_bytes(rows, cols, b.channels);
    const int64_t parts = pool_ == nullptr ? 1
                                           : ceil_div(pool_->y.kernel, b.kernel_rows) *
                                                 ceil_div(pool_->x.kernel, b.kernel_cols);
    const int64_t slices = ceil_div(work_.channels, b.channels), sets = ceil_div(slices, b.slices);
    const int64_t outputs = work_.images * work_.rows * work_.cols * work_.channels;
    const int64_t fed = outputs * (parts * b.input_bytes + b.operand_bytes) / b.sums;
    const VectorShape shape{outputs,   reads_.traits.taps,          1,
                            parts - 1, b.operand_bytes > 0 ? 1 : 0, result_bytes_};
    const InstructionCost all = vector_cost(target_, shape);
    Events events = all.events;
    events.add(feed_cost(target_, fed).events);

    const int64_t rounds = sets * b.grid.rounds(planes_);
    const auto busiest = [](const AxisCut& cut, int64_t size) {
      const int64_t last = cut.rounds(size) - 1;
      return last * cut.largest(size) + cut.block(size, last, 0).size();
    };
    const double vector =
        all.cycles * ratio(sets * b.channels * planes_.rounds(b.grid.planes) *
                               busiest(b.grid.rows, work_.rows) * busiest(b.grid.cols, work_.cols),
                           outputs);
    const double port = ratio(events.sram_bytes, target_.sram.bytes_per_cycle);
    PieceCost& cost = b.cost;
    cost.fixed_cycles = std::min(vector, port) / static_cast<double>(rounds * parts);
    cost.cycles = cost.fixed_cycles + (b.halves_local ? std::max(vector, port) : vector + port);
    cost.overlap_cycles = vector * ratio(std::min<int64_t>(rounds * parts, 2), rounds * parts);
    cost.energy = energy(events, 0, target_).total();
    cost.sram_bytes = events.sram_bytes;
    cost.instructions = 2 * parts * slices * b.grid.blocks(planes_);
    cost.code_bytes = code_bytes(b, planes_, sets, 2 * std::min<int64_t>(parts, 3));
    if (work_.direct) {
      const int64_t run = b.channels == work_.channels
                              ? b.channels
                              : burst_bytes(target_, {.channels = b.channels}, true);
      cost.direct_bytes = (fed + outputs * result_bytes_) / b.channels * run;
    }
    add_scratch(b, work_, target_);
    const double score = estimator_.score(cost);
    if (score < best_score_) best_ = b, best_score_ = score;
    return score;
  }

  Footprints reads_;
  const Pool* pool_;
  int64_t result_bytes_;
  const Work& work_;
  Planes planes_;
  int64_t cores_;
  const Estimator& estimator_;
  const Target& target_;
  std::optional<Blocking> best_;
  double best_score_ = HUGE_VAL;
};

}  // namespace

std::optional<Blocking> block_vector(const Graph& graph, const Layer& layer, const Work& work,
                                     int64_t cores, const Estimator& estimator) {
  return VectorBlocker(graph, layer, work, cores, estimator).run();
}

int64_t least_local_bytes(const Graph& graph, const Layer& layer) {
  const Footprints reads(graph, layer);
  return reads.input_bytes(1, 1, 1) + reads.operand_bytes(1, 1, 1);
}

}  // namespace cimc::inline backend
