#include "midend/stream_walk.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace cimc::inline midend {

template <class Visit>
bool StreamWalk::walk(Visit visit) {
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

template <class Visit>
bool StreamWalk::walk_pieces(Visit visit) {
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

StreamWalk::StreamWalk(const Planning& planning, Range layers)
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

int64_t StreamWalk::all_images() const {
  const int64_t images = flow_.output_extent(layers_.begin).images;
  const auto same = [&](const Stage& s) { return flow_.output_extent(s.layer).images == images; };
  return std::ranges::all_of(stages_, same) ? images : 0;
}

void StreamWalk::set_passes(int64_t images, int64_t strips) {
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

void StreamWalk::set_stripes(const StreamPlan& plan) {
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
    stage.lag =
        std::max<int64_t>(ceil_div(stage.rows * stages_[0].lead, stages_[0].rows) - stage.lead, 0);
  }
}

bool StreamWalk::outgrows_weight_buffer() const {
  int64_t bytes = 0;
  for (const Stage& stage : stages_) bytes += flow_.weights(stage.layer);
  return bytes > planning_.estimator.target().weight_buffer.bytes();
}

bool StreamWalk::fits(int64_t reserve) {
  int64_t used = reserve + planning_.kept_before[layers_.begin];
  std::vector<Range> held(lines_.size());  // Rows.
  for (size_t i = 0; i < lines_.size(); ++i) {
    const Line& line = lines_[i];
    if (line.kept && line.maker < 0) held[i].end = flow_.extent(line.value).rows;
    used += spare_bytes(line);
  }
  const auto hold = [&](int64_t line, Range rows) {
    used += (rows.size() - std::exchange(held[line], rows).size()) * lines_[line].row_bytes;
  };
  const auto extend = [&](int64_t line, int64_t end) {
    hold(line, {held[line].begin, std::max(held[line].end, end)});
  };
  const auto release = [&](int64_t line) {
    if (is_whole(lines_[line])) return;
    hold(line, {first_needed(lines_[line], held[line].begin), held[line].end});
  };
  return walk_pieces([&](Stage& stage, Range rows) {
    for (const auto& [line, read] : stage.inputs) {
      if (lines_[line].fetched) extend(line, read->rows.needed_end(rows.end));
    }
    extend(stage.line, is_whole(lines_[stage.line]) ? stage.rows : rows.end);
    if (used > planning_.capacity) return false;
    stage.done = rows.end;
    release(stage.line);
    for (const Stage::Input& input : stage.inputs) release(input.line);
    return true;
  });
}

int64_t StreamWalk::scratch_bytes() const {
  int64_t most = 0;
  for (const Stage& stage : stages_) most = std::max(most, cost(stage).scratch_bytes);
  return most;
}

Estimate StreamWalk::estimate(Estimate total) {
  const Estimator& estimator = planning_.estimator;
  const std::vector<PieceCost> costs = overlapped_costs();
  const Pins pins = choose_pins();
  double backlog = 0, first_rows = 0;
  for (const Line& line : lines_) {
    const auto stripe = static_cast<double>(moving_rows(line)) * line.row_traffic;
    if (line.fetched) first_rows += stripe / 4;
    if (line.stored) backlog += stripe;
  }
  if (first_rows > 0 && layers_.begin == 0) estimator.add_stall(total, first_rows);
  const auto add_pass = [&](bool is_first) {
    std::vector<int64_t> fetched(lines_.size());
    walk([&](Stage& stage, Range rows) {
      const int64_t index = stage.layer - layers_.begin;
      const bool cached = pins.stages[index] && !(is_first && rows.begin == 0);
      Traffic traffic{.early = cached ? 0 : static_cast<double>(costs[index].loaded_bytes),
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
      estimator.add(total, costs[index], height / static_cast<double>(stage.stripe), traffic,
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

void StreamWalk::append_to(Schedule& schedule) {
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

int64_t StreamWalk::add_line(ValueId value) {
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

std::vector<Range> StreamWalk::columns(int64_t strip) const {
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

void StreamWalk::size_rows(Line& line) const {
  const Extent& extent = flow_.extent(line.value);
  const int64_t element = flow_.graph().values[line.value].bytes;
  const int64_t images = std::min(images_, extent.images), pixel = line.channels.size() * element;
  line.row_bytes = line.kept ? flow_.bytes(line.value) / extent.rows : images * line.cols * pixel;
  line.row_traffic = planning_.estimator.burst_bytes(images * extent.rows, line.cols, pixel,
                                                     extent.cols, extent.channels * element) /
                     static_cast<double>(extent.rows);
}

bool StreamWalk::is_whole(const Line& line) const {
  return line.kept && (passes_ > 1 || (line.maker < 0 && line.outlives));
}

int64_t StreamWalk::first_needed(const Line& line, int64_t known) const {
  if (line.kept && line.outlives) return 0;
  int64_t first = line.maker >= 0 ? stages_[line.maker].done : flow_.extent(line.value).rows;
  // The last reader usually lags the most, and a dense block's values have dozens.
  for (const auto& [stage, read] : line.readers | std::views::reverse) {
    first = std::min(first, read->rows.first_needed(stages_[stage].done));
    if (first <= known) break;
  }
  return first;
}

int64_t StreamWalk::moving_rows(const Line& line) const {
  if (line.fetched) return line.readers[0].read->rows.reach(stages_[line.readers[0].stage].stripe);
  return line.stored && !line.kept ? stages_[line.maker].stripe : 0;
}

int64_t StreamWalk::spare_bytes(const Line& line) const {
  return (moving_rows(line) + 1) * line.row_bytes / 2;
}

Work StreamWalk::work(const Stage& stage) const {
  return {images_, stage.stripe, stage.mean_cols, lines_[stage.line].channels.size()};
}

const PieceCost& StreamWalk::cost(const Stage& stage) const {
  return planning_.costs.cost(stage.layer, work(stage)).value();
}

std::vector<PieceCost> StreamWalk::overlapped_costs() const {
  std::vector<PieceCost> costs{cost(stages_[0])};
  for (const auto& [previous, stage] : stages_ | std::views::pairwise) {
    PieceCost& piece = costs.emplace_back(cost(stage));
    const bool waits = std::ranges::contains(stage.inputs, previous.line, &Stage::Input::line);
    if (piece.activations == 0 && !waits) piece.cycles -= std::exchange(piece.fixed_cycles, 0);
  }
  return costs;
}

StreamWalk::Pins StreamWalk::choose_pins() const {
  if (!pins_weights_) return {std::vector(stages_.size(), false)};
  std::vector<std::pair<const PieceCost*, size_t>> order;
  for (const Stage& stage : stages_) order.emplace_back(&cost(stage), order.size());
  std::ranges::stable_sort(order, {}, [](const auto& entry) { return -entry.first->weight_bytes; });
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

}  // namespace cimc::inline midend
