#include "backend/tiling/vector_blocking.h"

#include <algorithm>
#include <ranges>

#include "backend/mapping/conv_shape.h"
#include "midend/dataflow.h"

namespace cimc::inline backend {
namespace {

class VectorBlocker {
 public:
  VectorBlocker(const Graph& graph, const Layer& layer)
      : out_(graph.values[layer.output]),
        rows_(row_map(layer, out_.extent)),
        cols_(col_map(layer, out_.extent)),
        operand_(operand_extent(graph, layer)),
        pool_(std::get_if<Pool>(&layer.op)) {
    if (pool_ != nullptr) taps_ = pool_->y.kernel * pool_->x.kernel;
    if (const auto* resample = std::get_if<Resample>(&layer.op)) {
      taps_ = resample->y.taps * resample->x.taps;
      phases_ = resample->phases;
    }
  }

  int64_t input_bytes(int64_t rows, int64_t cols, int64_t channels) const {
    return rows_.reach(rows) * cols_.reach(cols) * phases_ * channels;
  }
  int64_t operand_bytes(int64_t rows, int64_t cols, int64_t channels) const {
    return std::min(rows, operand_.rows) * std::min(cols, operand_.cols) *
           std::min(channels, operand_.channels);
  }

  std::optional<Blocking> run(const Work& work, int64_t cores, const Target& target,
                              const Preference& preference) const {
    std::optional<Blocking> best;
    for (const bool overlapped : {true, false}) {
      const BlockLimits limits = block_limits(target, work, overlapped);
      const auto consider = [&](Blocking blocking) {
        price(blocking, work, cores, target);
        if (!best || preference(blocking.cost) < preference(best->cost)) best = blocking;
      };
      for (int64_t channels = work.channels;; channels = ceil_div(channels, 2)) {
        for_each_cut(work, channels, cores, limits, consider);
        if (channels == 1 || (best && channels < 2 * kWideEnough)) break;
      }
      if (pool_ != nullptr &&
          input_bytes(1, 1, std::min(work.channels, kWideEnough)) > limits.local) {
        consider(in_parts(work, limits, target.sram.bytes() / 4 / cores));
      }
      if (best) break;
    }
    return best;
  }

 private:
  static constexpr int64_t kWideEnough = 32;  // Channels. Fewer make for short runs of bytes.

  template <class Consider>
  void for_each_cut(const Work& work, int64_t channels, int64_t cores, const BlockLimits& limits,
                    Consider consider) const {
    for (int64_t count = 1, tries = 0; tries < 3; count = std::min(next_count(count), work.cols)) {
      const AxisCut cols{work.cols, count};
      const auto fits = [&](int64_t rows) {
        return input_bytes(rows, cols.largest(), channels) +
                       operand_bytes(rows, cols.largest(), channels) <=
                   limits.local &&
               (!work.direct || rows * cols.largest() * channels <= limits.sums);
      };
      const int64_t most =
          *std::ranges::partition_point(std::views::iota(int64_t{1}, work.rows + 1), fits) - 1;
      if (most > 0) {
        const int64_t others = count * work.images * ceil_div(work.channels, channels);
        const int64_t even = round_up(ceil_div(work.rows, most) * others, cores) / others;
        consider({.rows = {work.rows, std::min(even, work.rows)},
                  .cols = cols,
                  .channels = channels,
                  .kernel_rows = pool_ != nullptr ? pool_->y.kernel : 1,
                  .kernel_cols = pool_ != nullptr ? pool_->x.kernel : 1});
        ++tries;
      }
      if (count == work.cols) break;
    }
  }

  /// One output at a time. Each core adds its parts of the window to partial sums of its own.
  Blocking in_parts(const Work& work, const BlockLimits& limits,
                    int64_t partial_bytes_per_core) const {
    const int64_t channels = std::clamp<int64_t>(
        std::min({limits.local / 8, limits.sums, partial_bytes_per_core / 4}), 1, work.channels);
    const int64_t pixels = limits.local / channels - 1;  // One is for the second operand.
    const auto taps_in = [](int64_t span, const Window& window) {
      return std::clamp<int64_t>((span - 1) / window.dilation + 1, 1, window.kernel);
    };
    const int64_t cols = taps_in(pixels, pool_->x);
    return {.rows = {work.rows, work.rows},
            .cols = {work.cols, work.cols},
            .channels = channels,
            .kernel_rows = taps_in(pixels / ((cols - 1) * pool_->x.dilation + 1), pool_->y),
            .kernel_cols = cols};
  }

  void price(Blocking& b, const Work& work, int64_t cores, const Target& target) const {
    constexpr double kPerInstruction = 4;
    const int64_t parts = pool_ == nullptr ? 1
                                           : ceil_div(pool_->y.kernel, b.kernel_rows) *
                                                 ceil_div(pool_->x.kernel, b.kernel_cols);
    const int64_t blocks =
        work.images * b.rows.count * b.cols.count * ceil_div(work.channels, b.channels);
    const int64_t outputs = work.images * work.rows * work.cols * work.channels;
    const int64_t rows = b.rows.largest(), cols = b.cols.largest();
    const int64_t input =
        input_bytes(rows, cols, b.channels) + operand_bytes(rows, cols, b.channels);
    const Events events{.vector_ops = outputs * (taps_ + parts - 1),
                        .local_bytes = blocks * input + outputs * taps_,
                        .sram_bytes = blocks * input + outputs * (out_.bytes + 8 * (parts - 1))};

    const int64_t items = blocks * parts, busy = std::min(cores, items);
    const double vector = ratio(events.vector_ops, items * target.cores.vector_lanes);
    const double port = ratio(events.sram_bytes * busy, items * target.sram.bytes_per_cycle);
    PieceCost& cost = b.cost;
    // With more rounds, the first and last overlap with the neighbouring pieces.
    cost.fixed_cycles = items <= 2 * busy ? std::min(vector, port) : 0;
    cost.cycles = cost.fixed_cycles + static_cast<double>(ceil_div(items, busy)) *
                                          (std::max(vector, port) + kPerInstruction);
    cost.energy = energy(events, 0, target).total();
    if (parts > 1) b.partial_bytes = 4 * b.channels * std::min(cores, parts - 1);
    if (work.direct) {
      const int64_t run =
          b.channels == work.channels ? b.channels : round_up(b.channels, target.dram.burst_bytes);
      cost.direct_input_bytes = blocks * input / b.channels * run;
      cost.direct_output_bytes = outputs * out_.bytes / b.channels * run;
      b.staging_bytes = staging_bytes(target);
    }
    cost.scratch_bytes = b.partial_bytes + b.staging_bytes;
  }

  const Value& out_;
  AxisMap rows_, cols_;
  Extent operand_;
  const Pool* pool_;
  int64_t taps_ = 1, phases_ = 1;
};

}  // namespace

std::optional<Blocking> block_vector(const Graph& graph, const Layer& layer, const Work& work,
                                     int64_t cores, const Target& target,
                                     const Preference& preference) {
  return VectorBlocker(graph, layer).run(work, cores, target, preference);
}

int64_t least_local_bytes(const Graph& graph, const Layer& layer) {
  const VectorBlocker blocker(graph, layer);
  return blocker.input_bytes(1, 1, 1) + blocker.operand_bytes(1, 1, 1);
}

}  // namespace cimc::inline backend
