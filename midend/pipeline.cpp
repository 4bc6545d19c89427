#include "midend/pipeline.h"

#include <algorithm>
#include <limits>
#include <vector>

namespace cimc::inline midend {
namespace {

/// List scheduling. A position counts rows through all images of a value.
class Pipeline {
 public:
  Pipeline(const Dataflow& flow, CostModel& costs, const Estimator& estimator, int64_t stripes)
      : flow_(flow),
        costs_(costs),
        estimator_(estimator),
        schedule_(empty_schedule(flow)),
        stages_(flow.layer_count()),
        readers_(flow.value_count()),
        held_(flow.value_count()),
        core_free_(estimator.target().cores.count) {
    for (int64_t layer = 0; layer < flow.layer_count(); ++layer) {
      const Extent& out = flow.output_extent(layer);
      const int64_t rows = ceil_div(out.rows, stripes);
      // Tiles are often two rows high, and an odd stripe would leave some half empty.
      schedule_.usual[layer] = {1, std::min(rows > 1 ? round_up(rows, 2) : 1, out.rows), out.cols,
                                out.channels};
      if (!flow.is_output(flow.output(layer))) schedule_.homes[flow.output(layer)] = Home::kStream;
      for (const Read& read : flow.reads(layer)) readers_[read.value].emplace_back(layer, &read);
    }
    schedule_.groups.push_back(
        {.stream = true, .layers = {0, flow.layer_count()}, .stripes = stripes});
  }

  std::optional<Schedule> run(int64_t capacity) && {
    while (const auto next = choose(used_ > capacity / 2)) {
      start(next->layer, next->time);
      if (used_ > capacity) return std::nullopt;
      release(flow_.output(next->layer));
      for (const Read& read : flow_.reads(next->layer)) release(read.value);
    }
    schedule_.groups[0].estimated_cycles = schedule_.estimate.cycles;
    return std::move(schedule_);
  }

 private:
  struct Stage {
    int64_t done = 0;
    std::vector<double> row_times;  // When each finished row is in the SRAM.
  };
  struct Choice {
    int64_t layer = 0;
    double time = 0;
  };

  Piece next_piece(int64_t layer) const {
    const Extent& out = flow_.output_extent(layer);
    const int64_t image = stages_[layer].done / out.rows, row = stages_[layer].done % out.rows;
    return {.layer = layer,
            .images = {image, image + 1},
            .box = {{row, std::min(row + schedule_.usual[layer].rows, out.rows)},
                    {0, out.cols},
                    {0, out.channels}}};
  }

  /// The position in `read.value` of a row of the image that `piece` reads.
  int64_t position(const Piece& piece, const Read& read, int64_t row) const {
    return flow_.images_read(piece.layer, read.value, piece.images).begin *
               flow_.extent(read.value).rows +
           row;
  }

  int64_t row_bytes(ValueId value) const {
    return flow_.bytes(value) / (flow_.extent(value).images * flow_.extent(value).rows);
  }

  /// When the layer's next piece has its inputs and its cores, if its inputs are scheduled.
  std::optional<double> earliest_start(int64_t layer) const {
    const Piece piece = next_piece(layer);
    if (piece.images.end > flow_.output_extent(layer).images) return std::nullopt;
    const Target::Dram& dram = estimator_.target().dram;
    double time = 0;
    for (const Read& read : flow_.reads(layer)) {
      const int64_t end = position(piece, read, read.rows.needed_end(piece.box.rows.end));
      const int64_t producer = flow_.producer(read.value);
      if (producer < 0) {
        const int64_t arrival =
            dram.latency_cycles + end * row_bytes(read.value) / dram.bytes_per_cycle;
        time = std::max(time, static_cast<double>(arrival));
      } else if (end > stages_[producer].done) {
        return std::nullopt;
      } else if (end > 0) {
        time = std::max(time, stages_[producer].row_times[end - 1]);
      }
    }
    for (const int64_t core : costs_.cores(layer)) time = std::max(time, core_free_[core]);
    return time;
  }

  /// The piece that can start first or, to free memory, the one furthest down the graph.
  std::optional<Choice> choose(bool short_of_memory) const {
    std::optional<Choice> best;
    for (int64_t layer = flow_.layer_count() - 1; layer >= 0; --layer) {
      const auto time = earliest_start(layer);
      // A vector layer is brief, and would otherwise wait until its source, on the same cores,
      // ends.
      if (time && !std::holds_alternative<Conv>(flow_.graph().layers[layer].op))
        return Choice{layer, *time};
      if (time && (!best || *time <= best->time)) best = {layer, *time};
      if (best && short_of_memory) break;
    }
    return best;
  }

  void start(int64_t layer, double time) {
    const Piece piece = next_piece(layer);
    const PieceCost& cost = costs_.cost(layer, piece.work()).value();
    for (const int64_t core : costs_.cores(layer))
      core_free_[core] = time + cost.cycles - cost.fixed_cycles;
    Stage& stage = stages_[layer];
    stage.done += piece.box.rows.size();
    stage.row_times.resize(stage.done, time + cost.cycles);
    hold(flow_.output(layer), stage.done);
    for (const Read& read : flow_.reads(layer)) {
      hold(read.value, position(piece, read, read.rows.needed_end(piece.box.rows.end)));
    }
    Estimate& total = schedule_.estimate;
    total.cycles = std::max(total.cycles, time + cost.cycles);
    total.energy += cost.energy;
    total.activations += static_cast<double>(cost.activations);
    schedule_.pieces.push_back(piece);
  }

  void hold(ValueId value, int64_t end) {
    Range& held = held_[value];
    used_ += Range{held.end, end}.size() * row_bytes(value);
    held.end = std::max(held.end, end);
  }

  void release(ValueId value) {
    Range& held = held_[value];
    int64_t needed = held.end;
    for (const auto& [layer, read] : readers_[value]) {
      const Piece piece = next_piece(layer);
      needed =
          std::min(needed, position(piece, *read, read->rows.first_needed(piece.box.rows.begin)));
    }
    used_ -= Range{held.begin, needed}.size() * row_bytes(value);
    held.begin = std::max(held.begin, needed);
  }

  const Dataflow& flow_;
  CostModel& costs_;
  const Estimator& estimator_;
  Schedule schedule_;
  std::vector<Stage> stages_;
  std::vector<std::vector<std::pair<int64_t, const Read*>>> readers_;  // By value.
  std::vector<Range> held_;                                            // Positions, by value.
  std::vector<double> core_free_;
  int64_t used_ = 0;
};

}  // namespace

std::optional<Schedule> schedule_pipeline(const Dataflow& flow, CostModel& costs,
                                          const Estimator& estimator, int64_t stripes,
                                          int64_t capacity) {
  return Pipeline(flow, costs, estimator, stripes).run(capacity);
}

}  // namespace cimc::inline midend
