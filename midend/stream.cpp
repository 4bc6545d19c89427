#include "midend/stream.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>
#include <vector>

namespace cimc {
namespace {

constexpr int64_t kFewStripes = 8;

/// A value that the group touches.
struct Line {
  struct Reader {
    int64_t stage = 0;
    const Read* read = nullptr;
  };
  ValueId value = 0;
  int64_t maker = -1;  // A stage, or -1 if the value comes from before the group.
  bool outlives = false, kept = false, fetched = false, stored = false;
  Range channels;
  std::vector<Reader> readers;
  int64_t cols = 0, row_bytes = 0;  // In the widest strip.
  double row_traffic = 0;
};

/// A layer of the group.
struct Stage {
  struct Input {
    int64_t line = 0;
    const Read* read = nullptr;
  };
  int64_t layer = 0, rows = 0, line = 0;
  std::vector<Input> inputs;
  int64_t stripe = 0;
  int64_t lead = 0;  // Its first stripe is taller by this, so that its readers have their halos.
  int64_t lag =
      0;  // Its last may be taller by this, so that it ends in the first stage's last step.
  int64_t mean_cols = 0;
  int64_t done = 0;  // Rows, while walking.
};

class Stream {
 public:
  Stream(const Planning& planning, Range layers)
      : planning_(planning), flow_(planning.flow), layers_(layers) {
    std::vector<int64_t> line_of(flow_.value_count(), -1);
    for (int64_t layer = layers.begin; layer < layers.end; ++layer) {
      Stage stage{.layer = layer, .rows = flow_.output_extent(layer).rows};
      for (const Read& read : flow_.reads(layer)) {
        if (line_of[read.value] < 0) line_of[read.value] = add_line(read.value);
        Line& line = lines_[line_of[read.value]];
        line.channels = hull(line.channels, read.channels);
        line.readers.push_back({layer - layers.begin, &read});
        stage.inputs.push_back({line_of[read.value], &read});
      }
      stage.line = line_of[flow_.output(layer)] = add_line(flow_.output(layer));
      stages_.push_back(std::move(stage));
    }
  }

  /// The images that every layer has, or 0 if they differ.
  int64_t all_images() const {
    const int64_t images = flow_.output_extent(layers_.begin).images;
    const auto same = [&](const Stage& s) { return flow_.output_extent(s.layer).images == images; };
    return std::ranges::all_of(stages_, same) ? images : 0;
  }

  void set_passes(int64_t images, int64_t strips) {
    images_ = images;
    strips_ = strips;
    passes_ = strips * ceil_div(all_images(), images);
    for (Line& line : lines_) line.cols = 0;
    for (Stage& stage : stages_) stage.mean_cols = 0;
    for (int64_t strip = 0; strip < strips; ++strip) {
      const std::vector<Range> cols = columns(strip);
      for (size_t i = 0; i < lines_.size(); ++i)
        lines_[i].cols = std::max(lines_[i].cols, cols[i].size());
      for (Stage& stage : stages_) stage.mean_cols += cols[stage.line].size();
    }
    for (Stage& stage : stages_)
      stage.mean_cols = std::max<int64_t>(ceil_div(stage.mean_cols, strips), 1);
    for (Line& line : lines_) size_rows(line);
  }

  void set_stripes(const StreamPlan& plan) {
    in_place_ = plan.in_place;
    pins_weights_ = plan.pins_weights;
    for (Stage& stage : stages_) {
      stage.stripe = ceil_div(stage.rows * plan.height, stages_[0].rows);
      stage.lead = stage.lag = 0;
    }
    // Among many short stripes one more step costs little, and the leads would cost the most rows.
    if (plan.height * kFewStripes < stages_[0].rows) return;
    for (const Stage& stage : stages_ | std::views::reverse) {
      for (const auto& [line, read] : stage.inputs) {
        if (lines_[line].maker < 0) continue;
        Stage& maker = stages_[lines_[line].maker];
        if (read->rows.needed_end(1) == maker.rows) continue;  // This reader waits for the end.
        const int64_t first_end = std::min(stage.stripe + stage.lead, stage.rows);
        maker.lead = std::max(maker.lead, read->rows.needed_end(first_end) - maker.stripe);
      }
    }
    for (Stage& stage : stages_) {
      stage.lag = std::max<int64_t>(
          ceil_div(stage.rows * stages_[0].lead, stages_[0].rows) - stage.lead, 0);
    }
  }

  bool outgrows_weight_buffer() const {
    int64_t bytes = 0;
    for (const Stage& stage : stages_) bytes += flow_.weights(stage.layer);
    return bytes > planning_.estimator.target().weight_buffer.bytes();
  }

  /// Whether the live rows never exceed the SRAM, with `reserve` bytes set aside.
  bool fits(int64_t reserve) {
    int64_t used = reserve + planning_.kept_before[layers_.begin];
    std::vector<int64_t> held(lines_.size());
    for (size_t i = 0; i < lines_.size(); ++i) {
      const Line& line = lines_[i];
      if (line.kept && line.maker < 0) held[i] = flow_.bytes(line.value);
      used += spare_bytes(line);
    }
    const auto update = [&](int64_t line) {
      const int64_t bytes = live_bytes(lines_[line]);
      used += bytes - std::exchange(held[line], bytes);
    };
    return walk_pieces([&](Stage& stage, Range rows) {
      for (const auto& [line, read] : stage.inputs) {
        if (!lines_[line].fetched) continue;
        const int64_t more = read->rows.needed_end(rows.end) - read->rows.needed_end(rows.begin);
        held[line] += more * lines_[line].row_bytes;
        used += more * lines_[line].row_bytes;
      }
      const int64_t made = rows.size() * lines_[stage.line].row_bytes;
      if (!is_whole(lines_[stage.line])) held[stage.line] += made, used += made;
      if (is_whole(lines_[stage.line])) update(stage.line);
      if (used > planning_.capacity) return false;
      stage.done = rows.end;
      update(stage.line);
      for (const Stage::Input& input : stage.inputs) update(input.line);
      return true;
    });
  }

  int64_t scratch_bytes() const {
    int64_t most = 0;
    for (const Stage& stage : stages_) most = std::max(most, cost(stage).scratch_bytes);
    return most;
  }

  Estimate estimate(Estimate total) {
    const Estimator& estimator = planning_.estimator;
    std::vector<const PieceCost*> costs;
    for (const Stage& stage : stages_) costs.push_back(&cost(stage));
    const Pins pins = choose_pins();
    double backlog = 0, first_rows = 0;
    for (const Line& line : lines_) {
      const auto stripe = static_cast<double>(moving_rows(line)) * line.row_traffic;
      if (line.fetched) first_rows += stripe / 4;
      if (line.stored && line.outlives) backlog += stripe;
    }
    if (first_rows > 0 && layers_.begin == 0) estimator.add_stall(total, first_rows);
    const auto add_pass = [&](bool is_first) {
      std::vector<int64_t> fetched(lines_.size());
      walk([&](Stage& stage, Range rows) {
        const int64_t index = stage.layer - layers_.begin;
        const bool cached = pins.stages[index] && !(is_first && rows.begin == 0);
        Traffic traffic{.early = cached ? 0 : static_cast<double>(costs[index]->loaded_bytes),
                        .backlog = backlog};
        for (const auto& [line, read] : stage.inputs) {
          const int64_t more = read->rows.needed_end(rows.end) - fetched[line];
          if (!lines_[line].fetched || more <= 0) continue;
          traffic.early += static_cast<double>(more) * lines_[line].row_traffic;
          fetched[line] += more;
        }
        const Line& out = lines_[stage.line];
        const auto height = static_cast<double>(rows.size());
        if (out.stored) traffic.early += height * out.row_traffic;
        estimator.add(total, *costs[index], height / static_cast<double>(stage.stripe), traffic,
                      pins.bytes);
        stage.done = rows.end;
        return true;
      });
    };
    add_pass(true);
    if (passes_ > 1) {
      const Estimate before = total;
      add_pass(false);
      total = total.repeated(before, static_cast<double>(passes_ - 2));
    }
    return total;
  }

  void append_to(Schedule& schedule) {
    const Pins pins = choose_pins();
    const size_t first_piece = schedule.pieces.size();
    for (int64_t image = 0; image < all_images(); image += images_) {
      for (int64_t strip = 0; strip < strips_; ++strip) {
        const std::vector<Range> cols = columns(strip);
        const int64_t pass = schedule.next_pass();
        walk_pieces([&](Stage& stage, Range rows) {
          stage.done = rows.end;
          if (cols[stage.line].empty()) return true;
          schedule.pieces.push_back({.layer = stage.layer,
                                     .images = {image, std::min(image + images_, all_images())},
                                     .box = {rows, cols[stage.line], lines_[stage.line].channels},
                                     .pass = pass});
          return true;
        });
      }
    }
    std::vector<bool> runs_again(stages_.size());
    for (Piece& piece : schedule.pieces | std::views::drop(first_piece) | std::views::reverse) {
      const int64_t index = piece.layer - layers_.begin;
      piece.pin_weights = runs_again[index] && pins.stages[index];
      runs_again[index] = true;
    }
    for (const Stage& stage : stages_) {
      const Line& line = lines_[stage.line];
      schedule.usual[stage.layer] = work(stage);
      schedule.homes[line.value] = line.kept     ? Home::kSram
                                   : line.stored ? Home::kDram
                                                 : Home::kStream;
    }
    schedule.groups.push_back({.stream = true,
                               .layers = layers_,
                               .stripes = ceil_div(stages_[0].rows, stages_[0].stripe),
                               .strips = strips_});
  }

 private:
  /// The stages that keep their weights in the weight buffer, and their bytes.
  struct Pins {
    std::vector<bool> stages;
    int64_t bytes = 0;
  };

  int64_t add_line(ValueId value) {
    Line line{.value = value, .outlives = flow_.lifetime(value).end > layers_.end};
    if (layers_.contains(flow_.producer(value))) {
      line.maker = flow_.producer(value) - layers_.begin;
      line.channels = {0, flow_.extent(value).channels};
      line.kept = line.outlives && planning_.kept[value];
      line.stored = flow_.is_output(value) || (line.outlives && !line.kept);
    } else {
      line.kept = planning_.kept[value];
      line.fetched = !line.kept;
    }
    lines_.push_back(std::move(line));
    return std::ssize(lines_) - 1;
  }

  /// The columns of each line in a strip: its share if it leaves the group, and its readers' halos.
  std::vector<Range> columns(int64_t strip) const {
    std::vector<Range> cols(lines_.size());
    for (const Stage& stage : stages_ | std::views::reverse) {
      const Line& out = lines_[stage.line];
      if (out.kept || out.stored) {
        cols[stage.line] =
            hull(cols[stage.line], even_part(flow_.extent(out.value).cols, strips_, strip));
      }
      for (const auto& [line, read] : stage.inputs) {
        cols[line] = hull(cols[line], read->cols.inputs(cols[stage.line]));
      }
    }
    return cols;
  }

  void size_rows(Line& line) const {
    const Extent& extent = flow_.extent(line.value);
    const int64_t element = flow_.graph().values[line.value].bytes;
    const int64_t images = std::min(images_, extent.images), pixel = line.channels.size() * element;
    line.row_bytes = line.kept ? flow_.bytes(line.value) / extent.rows : images * line.cols * pixel;
    line.row_traffic = planning_.estimator.burst_bytes(images * extent.rows, line.cols, pixel,
                                                       extent.cols, extent.channels * element) /
                       static_cast<double>(extent.rows);
  }

  /// A kept value comes and goes row by row only if one pass covers it.
  bool is_whole(const Line& line) const {
    return line.kept && (passes_ > 1 || (line.maker < 0 && line.outlives));
  }

  int64_t live_bytes(const Line& line) const {
    if (is_whole(line)) return flow_.bytes(line.value);
    const int64_t rows = flow_.extent(line.value).rows;
    Range live{line.kept && line.outlives ? 0 : rows,
               line.maker >= 0 ? stages_[line.maker].done : rows};
    if (line.fetched) live.end = 0;
    for (const auto& [stage, read] : line.readers) {
      live.begin = std::min(live.begin, read->rows.first_needed(stages_[stage].done));
      if (line.fetched) live.end = std::max(live.end, read->rows.needed_end(stages_[stage].done));
    }
    return live.size() * line.row_bytes;
  }

  /// The rows that a step fetches or stores.
  int64_t moving_rows(const Line& line) const {
    if (line.fetched)
      return line.readers[0].read->rows.reach(stages_[line.readers[0].stage].stripe);
    return line.stored && !line.kept ? stages_[line.maker].stripe : 0;
  }

  /// Room for rows on their way to or from DRAM, and for the holes that rows leave between them.
  int64_t spare_bytes(const Line& line) const {
    return (moving_rows(line) + 1) * line.row_bytes / 2;
  }

  /// Calls `visit(stage, rows)` for each stripe of a pass, while it returns true. It sets `done`.
  template <class Visit>
  bool walk(Visit visit) {
    for (Stage& stage : stages_) stage.done = 0;
    for (std::span<Stage> busy = stages_; !busy.empty();) {
      for (Stage& stage : busy) {
        int64_t end = stage.done + stage.stripe + (stage.done == 0 ? stage.lead : 0);
        if (end + stage.lag >= stage.rows) end = stage.rows;
        for (const auto& [line, read] : stage.inputs) {
          const int64_t maker = lines_[line].maker;
          if (maker >= 0) end = std::min(end, read->rows.ready(stages_[maker].done));
        }
        if (end > stage.done && !visit(stage, Range{stage.done, end})) return false;
      }
      while (!busy.empty() && busy[0].done == busy[0].rows) busy = busy.subspan(1);
    }
    return true;
  }

  /// The same for each piece. One that is cut from a stripe still gives every core two blocks.
  template <class Visit>
  bool walk_pieces(Visit visit) {
    constexpr int64_t kGrain = 4;  // Most tiles' heights divide it.
    if (!in_place_) return walk(visit);
    const Target& target = planning_.estimator.target();
    const Target::Cores& cores = target.cores;
    return walk([&](Stage& stage, Range rows) {
      // Large weights would be loaded again for each piece.
      if (4 * flow_.weights(stage.layer) > target.weight_buffer.bytes()) return visit(stage, rows);
      const int64_t row_size = images_ * stage.mean_cols * lines_[stage.line].channels.size();
      const int64_t least = round_up(ceil_div(cores.count * cores.accumulators, row_size), kGrain);
      const int64_t pieces = std::max<int64_t>(rows.size() / least, 1);
      const int64_t height = round_up(ceil_div(rows.size(), pieces), kGrain);
      for (int64_t row = rows.begin; row < rows.end; row += height) {
        if (!visit(stage, Range{row, std::min(row + height, rows.end)})) return false;
      }
      return true;
    });
  }

  Work work(const Stage& stage) const {
    return {images_, stage.stripe, stage.mean_cols, lines_[stage.line].channels.size()};
  }

  const PieceCost& cost(const Stage& stage) const {
    return planning_.costs.cost(stage.layer, work(stage)).value();
  }

  /// Pins the largest weights first, while the others have room to pass through. Small ones are the
  /// ones that the DRAM channel can fetch again without falling behind.
  Pins choose_pins() const {
    if (!pins_weights_) return {std::vector(stages_.size(), false)};
    std::vector<std::pair<const PieceCost*, size_t>> order;
    for (const Stage& stage : stages_) order.emplace_back(&cost(stage), order.size());
    std::ranges::stable_sort(order, {},
                             [](const auto& entry) { return -entry.first->weight_bytes; });
    std::vector<int64_t> window_after(order.size() + 1);
    int64_t all_bytes = 0;
    for (size_t i = order.size(); i-- > 0;) {
      window_after[i] = std::max(window_after[i + 1], order[i].first->weight_window);
      all_bytes += order[i].first->weight_bytes;
    }
    const int64_t capacity = planning_.estimator.target().weight_buffer.bytes();
    if (all_bytes <= capacity) return {std::vector(order.size(), true), all_bytes};

    Pins pins{std::vector(order.size(), false)};
    int64_t window = 0;
    for (size_t i = 0; i < order.size(); ++i) {
      const auto [cost, stage] = order[i];
      pins.stages[stage] =
          pins.bytes + cost->weight_bytes + std::max(window, window_after[i + 1]) <= capacity;
      if (pins.stages[stage]) {
        pins.bytes += cost->weight_bytes;
      } else {
        window = std::max(window, cost->weight_window);
      }
    }
    return pins;
  }

  const Planning& planning_;
  const Dataflow& flow_;
  Range layers_;
  std::vector<Line> lines_;
  std::vector<Stage> stages_;
  int64_t images_ = 1, strips_ = 1, passes_ = 1;
  bool in_place_ = false, pins_weights_ = true;
};

/// Taller stripes rewrite the arrays less often, so only the tallest that fits is priced.
bool raise_to_tallest(Stream& stream, StreamPlan& plan, std::span<const int64_t> heights) {
  const auto set_height = [&](int64_t height) {
    plan.height = height;
    stream.set_stripes(plan);
  };
  auto end = std::ranges::partition_point(heights, [&](int64_t height) {
    set_height(height);
    return stream.fits(0);
  });
  while (end != heights.begin()) {
    set_height(*--end);
    const int64_t scratch = stream.scratch_bytes();
    if (scratch == 0 || stream.fits(scratch)) return true;
  }
  return false;
}

/// Completes a plan that has its passes.
std::optional<StreamPlan> best_stripes(Stream& stream, StreamPlan plan,
                                       std::span<const int64_t> heights, const Estimator& estimator,
                                       const Estimate& before) {
  std::optional<StreamPlan> best;
  const auto consider = [&](StreamPlan variant) {
    stream.set_stripes(variant);
    variant.after = stream.estimate(before);
    if (!best || estimator.score(variant.after) < estimator.score(best->after)) best = variant;
  };
  stream.set_passes(plan.images, plan.strips);
  if (!raise_to_tallest(stream, plan, heights)) return std::nullopt;
  consider(plan);
  if (!stream.outgrows_weight_buffer()) return best;

  plan.in_place = true;
  if (raise_to_tallest(stream, plan,
                       {std::ranges::upper_bound(heights, plan.height), heights.end()}))
    consider(plan);
  plan = *best;
  plan.pins_weights = false;
  consider(plan);
  return best;
}

}  // namespace

std::optional<StreamPlan> plan_stream(const Planning& planning, Range layers,
                                      const Estimate& before, int64_t most_strips) {
  Stream stream(planning, layers);
  const int64_t all_images = stream.all_images();
  if (all_images == 0) return std::nullopt;
  const Extent& first = planning.flow.output_extent(layers.begin);
  const std::vector<int64_t> heights = stripe_heights(ceil_div(first.rows, 2));
  const auto score = [&](const StreamPlan& plan) { return planning.estimator.score(plan.after); };

  std::optional<StreamPlan> best;
  for (int64_t images = all_images;; images = ceil_div(images, 4)) {
    for (int64_t strips = 1; strips <= std::min(most_strips, first.cols);
         strips = next_count(strips)) {
      const auto plan =
          best_stripes(stream, {layers, images, strips}, heights, planning.estimator, before);
      if (!plan) continue;
      if (best && score(*plan) >= score(*best)) break;
      best = plan;
      if (plan->height * kFewStripes >= first.rows) break;  // Strips have nothing to add.
    }
    if (images == 1) return best;
  }
}

void append(Schedule& schedule, const Planning& planning, const StreamPlan& plan) {
  Stream stream(planning, plan.layers);
  stream.set_passes(plan.images, plan.strips);
  stream.set_stripes(plan);
  stream.append_to(schedule);
}

}  // namespace cimc
