#include "midend/pingpong.h"

#include <algorithm>
#include <ranges>
#include <vector>

namespace cimc::inline midend {
namespace {

/// A layer cut into tiles of one size.
class Split {
 public:
  Split(const Planning& planning, int64_t layer, Work tile, bool channels_outer)
      : planning_(planning),
        flow_(planning.flow),
        layer_(layer),
        out_(flow_.output_extent(layer)),
        tile_(tile),
        channels_outer_(channels_outer),
        stripes_(ceil_div(out_.rows, tile.rows)),
        passes_(ceil_div(out_.images, tile.images) * ceil_div(out_.cols, tile.cols)),
        chunks_(ceil_div(out_.channels, tile.channels)) {}

  int64_t pieces() const { return stripes_ * passes_ * chunks_; }

  /// With `copies` of each window that moves.
  int64_t sram_bytes(int64_t copies) const {
    const ValueId output = flow_.output(layer_);
    int64_t bytes = planning_.kept_before[layer_];
    if (planning_.kept[output]) bytes += flow_.bytes(output);
    if (tile_.direct) return bytes;
    if (pieces() == 1) copies = 1;
    if (!planning_.kept[output]) {
      bytes += copies * tile_.images * tile_.rows * tile_.cols * tile_.channels * element_bytes();
    }
    for (const Read& read : flow_.reads(layer_)) {
      if (planning_.kept[read.value]) continue;
      const bool fetched_once = is_shared(read) && !channels_outer_ && stripes_ * passes_ == 1;
      bytes += (fetched_once ? 1 : copies) * images_of(read) * read.rows.reach(tile_.rows) *
               read.cols.reach(tile_.cols) * channels_of(read);
    }
    return bytes;
  }

  Estimate estimate(Estimate total, const PieceCost& cost) const {
    const Estimator& estimator = planning_.estimator;
    const auto count = static_cast<double>(pieces());
    const double share =
        static_cast<double>(out_.size()) / count /
        static_cast<double>(tile_.images * tile_.rows * tile_.cols * tile_.channels);
    const double loads = pins_weights(cost) ? static_cast<double>(chunks_) : count;
    const double in = fetched_bytes(cost), out = stored_bytes(cost);
    PieceCost all = cost;
    all.fixed_cycles *= count;
    all.cycles = all.fixed_cycles + (cost.cycles - cost.fixed_cycles);
    estimator.add(total, all, share * count,
                  {loads * static_cast<double>(cost.loaded_bytes), in + out});
    // The first rows must arrive, and the last leave, with nothing to overlap them.
    const auto exposed = [&](double bytes) {
      if (bytes > 0) estimator.add_stall(total, bytes / count / 8);
    };
    exposed(in);
    exposed(out);
    return total;
  }

  void append_to(Schedule& schedule) const {
    const bool pin = pins_weights(planning_.costs.cost(layer_, tile_).value());
    const auto part = [](int64_t begin, int64_t size, int64_t end) {
      return Range{begin, std::min(begin + size, end)};
    };
    const int64_t outer = channels_outer_ ? tile_.channels : out_.channels;
    for (int64_t first = 0; first < out_.channels; first += outer) {
      const int64_t last = std::min(first + outer, out_.channels);
      for (int64_t image = 0; image < out_.images; image += tile_.images) {
        for (int64_t col = 0; col < out_.cols; col += tile_.cols) {
          Piece piece{.layer = layer_,
                      .images = part(image, tile_.images, out_.images),
                      .box = {.cols = part(col, tile_.cols, out_.cols)},
                      .pass = schedule.next_pass(),
                      .direct = tile_.direct};
          for (int64_t row = 0; row < out_.rows; row += tile_.rows) {
            piece.box.rows = part(row, tile_.rows, out_.rows);
            if (refetches_rows()) piece.pass = schedule.next_pass();
            piece.pin_weights =
                pin && (piece.box.rows.end < out_.rows || piece.box.cols.end < out_.cols ||
                        piece.images.end < out_.images);
            for (int64_t channel = first; channel < last; channel += tile_.channels) {
              piece.box.channels = part(channel, tile_.channels, last);
              schedule.pieces.push_back(piece);
            }
          }
        }
      }
    }
  }

 private:
  int64_t element_bytes() const { return flow_.graph().values[flow_.output(layer_)].bytes; }
  int64_t images_of(const Read& read) const {
    return flow_.images_read(layer_, read.value, {0, tile_.images}).size();
  }

  /// The most channels of `read` that a tile needs.
  int64_t channels_of(const Read& read) const {
    int64_t most = 0;
    for (int64_t first = 0; first < out_.channels; first += tile_.channels) {
      const Range chunk{first, std::min(first + tile_.channels, out_.channels)};
      most = std::max(most, flow_.channels_read(layer_, read, chunk).size());
    }
    return most;
  }

  /// Whether all chunks of the output's channels read the same window, as a dense layer's do.
  bool is_shared(const Read& read) const {
    return flow_.channels_read(layer_, read, {0, 1}) == read.channels;
  }

  /// Rows that are read again much later would all wait in the SRAM, if the stripes shared a
  /// window.
  bool refetches_rows() const {
    return std::ranges::any_of(flow_.reads(layer_),
                               [](const Read& read) { return read.rows.goes_back(); });
  }

  bool pins_weights(const PieceCost& cost) const {
    return cost.weight_bytes * (channels_outer_ ? 1 : chunks_) <=
           planning_.estimator.target().weight_buffer.bytes();
  }

  double fetched_bytes(const PieceCost& cost) const {
    double bytes = 0;
    for (const Read& read : flow_.reads(layer_)) {
      if (planning_.kept[read.value]) continue;
      if (tile_.direct) return static_cast<double>(cost.direct_input_bytes);
      const Extent& in = flow_.extent(read.value);
      const int64_t channels = channels_of(read);
      const int64_t times = is_shared(read) && !channels_outer_ ? 1 : chunks_;
      const int64_t rows =
          refetches_rows() ? stripes_ * read.rows.reach(tile_.rows) : read.rows.reach(out_.rows);
      bytes += planning_.estimator.burst_bytes(times * passes_ * images_of(read) * rows,
                                               read.cols.reach(tile_.cols), channels, in.cols,
                                               in.channels);
    }
    return bytes;
  }

  double stored_bytes(const PieceCost& cost) const {
    const ValueId output = flow_.output(layer_);
    if (planning_.kept[output] && !flow_.is_output(output)) return 0;
    if (tile_.direct) return static_cast<double>(cost.direct_output_bytes);
    return planning_.estimator.burst_bytes(chunks_ * passes_ * tile_.images * out_.rows, tile_.cols,
                                           tile_.channels * element_bytes(), out_.cols,
                                           out_.channels * element_bytes());
  }

  const Planning& planning_;
  const Dataflow& flow_;
  int64_t layer_;
  Extent out_;
  Work tile_;
  bool channels_outer_;
  int64_t stripes_, passes_, chunks_;
};

class SplitSearch {
 public:
  SplitSearch(const Planning& planning, int64_t layer, const Estimate& before)
      : planning_(planning),
        layer_(layer),
        out_(planning.flow.output_extent(layer)),
        before_(before) {}

  std::optional<PingPongPlan> run() {
    const Work whole{out_.images, out_.rows, out_.cols, out_.channels};
    if (consider(whole, false)) return best_;
    const int64_t grain = planning_.costs.channel_grain(layer_);
    for (int64_t images = out_.images;; images = ceil_div(images, 4)) {
      for (int64_t channels = out_.channels;; channels = round_up(ceil_div(channels, 2), grain)) {
        split_pixels(images, channels, false);
        if (channels < out_.channels) split_pixels(images, channels, true);
        if (channels <= grain) break;
      }
      if (images == 1) break;
    }
    consider({out_.images, out_.rows, out_.cols, out_.channels, true}, false);
    return best_;
  }

 private:
  static constexpr int64_t kDoubleBuffered = 2;
  static constexpr int64_t kMostPieces = 1 << 16;

  /// Narrower strips allow taller stripes, which pays until the tile is about square.
  void split_pixels(int64_t images, int64_t channels, bool channels_outer) {
    const std::vector<int64_t> heights = stripe_heights(out_.rows);
    for (int64_t strips = 1; strips <= out_.cols; strips = next_count(strips)) {
      Work tile{images, 1, ceil_div(out_.cols, strips), channels};
      const auto end = std::ranges::partition_point(heights, [&](int64_t height) {
        tile.rows = height;
        return Split(planning_, layer_, tile, channels_outer).sram_bytes(kDoubleBuffered) <=
               planning_.capacity;
      });
      if (end == heights.begin()) continue;
      tile.rows = ceil_div(out_.rows, ceil_div(out_.rows, end[-1]));
      if (consider(tile, channels_outer) && tile.rows * 4 >= std::min(tile.cols, out_.rows)) return;
    }
  }

  bool consider(const Work& tile, bool channels_outer) {
    const Split split(planning_, layer_, tile, channels_outer);
    const int64_t spare = planning_.capacity - split.sram_bytes(kDoubleBuffered);
    if (spare < 0 || split.pieces() > kMostPieces) return false;
    const auto& cost = planning_.costs.cost(layer_, tile);
    if (!cost || cost->scratch_bytes > spare) return false;
    const Estimate after = split.estimate(before_, *cost);
    if (!best_ || planning_.estimator.score(after) < planning_.estimator.score(best_->after)) {
      best_ = {layer_, tile, channels_outer, after};
    }
    return true;
  }

  const Planning& planning_;
  int64_t layer_;
  Extent out_;
  Estimate before_;
  std::optional<PingPongPlan> best_;
};

}  // namespace

std::optional<PingPongPlan> plan_pingpong(const Planning& planning, int64_t layer,
                                          const Estimate& before) {
  return SplitSearch(planning, layer, before).run();
}

int64_t least_sram_bytes(const Planning& planning, int64_t layer) {
  const int64_t channels = planning.flow.output_extent(layer).channels;
  const Work tile{.channels = std::min(channels, planning.costs.channel_grain(layer))};
  return Split(planning, layer, tile, true).sram_bytes(2) +
         planning.costs.cost(layer, tile).value().scratch_bytes;
}

void append(Schedule& schedule, const Planning& planning, const PingPongPlan& plan) {
  Split(planning, plan.layer, plan.tile, plan.channels_outer).append_to(schedule);
  const ValueId output = planning.flow.output(plan.layer);
  schedule.homes[output] = planning.kept[output] ? Home::kSram : Home::kDram;
  schedule.usual[plan.layer] = plan.tile;

  if (schedule.groups.empty() || schedule.groups.back().stream) {
    schedule.groups.push_back({.layers = {plan.layer, plan.layer}});
  }
  Group& group = schedule.groups.back();
  const Extent& out = planning.flow.extent(output);
  group.layers.end = plan.layer + 1;
  group.stripes = std::max(group.stripes, ceil_div(out.rows, plan.tile.rows));
  group.strips = std::max(group.strips, ceil_div(out.cols, plan.tile.cols));
}

}  // namespace cimc::inline midend
