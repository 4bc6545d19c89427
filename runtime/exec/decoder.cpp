#include "runtime/exec/decoder.h"

#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <optional>
#include <set>

#include "runtime/analog/noise.h"
#include "runtime/exec/images.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace cimc::inline runtime {
namespace {

constexpr int64_t kCacheLine = 64;

/// The inputs that the tiles for `outputs` read along one axis.
int64_t swept_inputs(const TileAxis& axis, int64_t outputs) {
  return (axis.sweep(outputs) - 1) * axis.advance * axis.stride + (axis.inputs - 1) * axis.gap + 1;
}

class Decoder {
 public:
  Decoder(const Program& program, const SimulatorOptions& options, DecodedProgram& decoded)
      : program_(program), options_(options), decoded_(decoded), memory_(decoded.memory) {}

  void add_segment(const SegmentCode& code) {
    segment_ = &decoded_.segments.emplace_back();
    segment_->accumulators_used.resize(program_.target.cores.count);
    segment_->ops.reserve(code.order.size());
    staged_.reset();
    for (const auto [engine, index] : code.order) {
      const int64_t core = core_of(engine);
      const auto name = [&] { return noise_key(decoded_.segments.size(), engine, index); };
      std::visit(Overloaded{[&](const Fetch& op) { add_move(op, 0, memory_.sram); },
                            [&](const Store& op) { add_move(op, memory_.sram, 0); },
                            [&](const Feed& op) { add_feed(op, core); },
                            [&](const Load& op) { tracker_.load(op); },
                            [&](const Write& op) { tracker_.write(core, op); },
                            [&](const Mac& op) { add_mac(op, core, name()); },
                            [&](const Drain& op) { add_drain(op, core); },
                            [&](const Reduce& op) { add_window(op, core).reduce = &op; },
                            [&](const Sample& op) { add_window(op, core).sample = &op; }},
                 code.queues[engine][index].operation);
    }
  }

  /// Packs the images that the ideal Macs saw, and programs the cells of the analog ones.
  void prepare_weights() {
    const std::vector<int64_t> numbers(ideal_images_.begin(), ideal_images_.end());
    decoded_.images.resize(numbers.empty() ? 0 : numbers.back() + 1);
    tbb::parallel_for(size_t{0}, numbers.size(), [&](size_t i) {
      decoded_.images[numbers[i]] = pack(tracker_.image(numbers[i]), program_, decoded_.pool);
    });
    if (sites_.empty()) return;
    const AnalogChip chip(program_, options_);
    const std::vector<std::pair<Site, int64_t>> sites(sites_.begin(), sites_.end());
    decoded_.arrays.resize(sites.size());
    tbb::parallel_for(size_t{0}, sites.size(), [&](size_t i) {
      const auto& [site, number] = sites[i];
      decoded_.arrays[number] = chip.program_array(tracker_.image(site.image), site, decoded_.pool);
    });
  }

 private:
  void add_move(const Transfer& t, int64_t from, int64_t to) {
    const Copy shape{t.rows,    t.cols,        t.channels, t.src_row,
                     t.src_col, t.src_channel, t.dst_row,  t.dst_col};
    segment_->ops.emplace_back(Move{from + t.src, to + t.dst, shape.simplified()});
  }

  void add_feed(const Feed& feed, int64_t core) {
    add_move(feed, memory_.sram, memory_.local(core));
    if (!staged_) return;
    const int64_t bytes =
        (feed.rows - 1) * feed.dst_row + (feed.cols - 1) * feed.dst_col + feed.channels;
    const int64_t staged_bytes = staged_->in_rows * staged_->in_cols * staged_->channels;
    if (overlap(Range{0, bytes}.shifted(memory_.local(core) + feed.dst),
                Range{0, staged_bytes}.shifted(staged_->src))) {
      staged_.reset();
    }
  }

  void add_mac(const Mac& mac, int64_t core, uint64_t name) {
    const SubOperator& sub = program_.sub_operators[mac.sub];
    int64_t& used = segment_->accumulators_used[core];
    used = std::max(used, mac.dst + mac.rows * mac.cols * sub.tile.pixel_outputs());

    const Stage block{.src = memory_.local(core) + mac.src,
                      .in_rows = mac.in_rows,
                      .in_cols = mac.in_cols,
                      .channels = sub.tile.pixel_inputs(),
                      .top = mac.pad_top,
                      .left = mac.pad_left,
                      .zeros = &program_.layers[sub.layer].input_zero[sub.in_channel]};
    const int64_t image = tracker_.image_at(core, mac);
    const int64_t dst = memory_.accumulators(core) + 4 * mac.dst;
    if (program_.target.analog && !options_.ideal &&
        options_.analog_layer.value_or(sub.layer) == sub.layer) {
      add_analog_mac(mac, block, {core, mac.array, mac.row, mac.col, image}, dst, name);
    } else {
      add_ideal_mac(mac, block, image, dst);
    }
  }

  void add_ideal_mac(const Mac& mac, Stage stage, int64_t image, int64_t dst) {
    const Tile& tile = program_.sub_operators[mac.sub].tile;
    const bool diagonal = is_diagonal(tile);
    stage.planes = diagonal ? tile.x.stride : 1;
    stage.rows = (mac.rows - 1) * tile.y.stride + window_span(tile.y);
    stage.cols = round_up((mac.cols - 1) * tile.x.stride + window_span(tile.x), stage.planes);
    stage.wide = !diagonal && dot_ == Dot::kPairs;
    add_stage(stage);

    const int64_t bytes = stage.wide ? 2 : 1, pitch = stage.pitch() * bytes;
    const Sweep sweep{.rows = mac.rows,
                      .cols = mac.cols,
                      .channels = tile.pixel_outputs(),
                      .pitch = pitch,
                      .row_step = tile.y.stride * pitch,
                      .col_step = tile.x.stride * stage.channels * bytes,
                      .plane = pitch / stage.planes};
    segment_->ops.emplace_back(IdealMac{image, dst, sweep});
    ideal_images_.insert(image);
  }

  void add_analog_mac(const Mac& mac, Stage stage, const Site& site, int64_t dst, uint64_t name) {
    const Tile& tile = program_.sub_operators[mac.sub].tile;
    stage.rows = swept_inputs(tile.y, mac.rows);
    stage.cols = swept_inputs(tile.x, mac.cols);
    add_stage(stage);
    const int64_t array = sites_.try_emplace(site, std::ssize(sites_)).first->second;
    segment_->ops.emplace_back(AnalogMac{array, dst, mac.rows, mac.cols, stage.pitch(), name});
  }

  void add_stage(const Stage& stage) {
    if (staged_ == stage) return;
    staged_ = stage;
    segment_->ops.emplace_back(stage);
  }

  void add_drain(const Drain& drain, int64_t core) {
    add_vector_op(drain, core).src = memory_.accumulators(core) + 4 * drain.src;
  }

  template <class WindowOp>
  VectorOp& add_window(const WindowOp& window, int64_t core) {
    VectorOp& op = add_vector_op(window, core);
    op.src = memory_.local(core) + window.src;
    op.zeros = zeros_of(window);
    return op;
  }

  VectorOp& add_vector_op(const Finish& f, int64_t core) {
    const LayerParameters& layer = program_.layers[f.layer];
    const int64_t bytes = f.spill != 0 ? 4 : layer.epilogue.bytes;
    VectorOp op{
        .count = f.rows * f.cols * f.channels,
        .dst = memory_.sram + f.dst,
        .partials = f.partials,
        .result_shape = Copy::scatter(f.rows, f.cols, f.channels * bytes, f.dst_row, f.dst_col),
        .finish = &f};
    if (f.spill == 0) {
      const Range channels{f.channel, f.channel + f.channels};
      op.epilogue = &decoded_.epilogues
                         .try_emplace({f.layer, f.channel, f.channels}, layer.epilogue, channels)
                         .first->second;
      if (layer.epilogue.combine != Combine::kNone) {
        op.operand = memory_.local(core) + f.operand;
        op.operand_shape = Copy::gather(f.rows, f.cols, f.channels, f.operand_row, f.operand_col);
      }
      const auto* pool = std::get_if<Pool>(&layer.reduction);
      op.divides = pool != nullptr && !pool->row_divisors.empty();
      op.watched = watch(f);
    }
    return std::get<VectorOp>(segment_->ops.emplace_back(op));
  }

  const int32_t* zeros_of(const Finish& f) {
    std::vector<int32_t>& zeros = decoded_.zeros[{f.layer, f.channel, f.channels}];
    if (!zeros.empty()) return zeros.data();
    const LayerParameters& layer = program_.layers[f.layer];
    const auto* resample = std::get_if<Resample>(&layer.reduction);
    const int64_t phases = resample != nullptr ? resample->phases : 1;
    for (int64_t phase = 0; phase < phases; ++phase) {
      const int64_t first = phase * (std::ssize(layer.input_zero) / phases) + f.channel;
      zeros.append_range(repeated<int32_t>(layer.input_zero, {first, first + f.channels}, kSlack));
    }
    return zeros.data();
  }

  int32_t watch(const Finish& f) const {
    const auto found = std::ranges::find(options_.watched_layers, f.layer);
    if (found == options_.watched_layers.end()) return -1;
    const DebugInfo::Layer& layer = program_.debug.layers[f.layer];
    const Extent& whole = layer.output;
    if (!Range{0, whole.images * program_.batch}.contains(f.image) ||
        !whole.box().rows.contains(Range{f.top, f.top + f.rows}) ||
        !whole.box().cols.contains(Range{f.left, f.left + f.cols}) ||
        !whole.box().channels.contains(Range{f.channel, f.channel + f.channels})) {
      throw Error(fmt::format("layer {:?}", layer.name),
                  "an instruction writes outside the output that the debug information gives",
                  "compile the program again");
    }
    return static_cast<int32_t>(found - options_.watched_layers.begin());
  }

  const Program& program_;
  const SimulatorOptions& options_;
  DecodedProgram& decoded_;
  const MemoryMap& memory_;
  Dot dot_ = best_dot();
  ImageTracker tracker_{program_};
  DecodedSegment* segment_ = nullptr;
  std::optional<Stage> staged_;
  std::set<int64_t> ideal_images_;
  std::map<Site, int64_t> sites_;
};

int64_t largest_dram(const Program& program) {
  int64_t bytes = 0;
  for (const auto& step : program.steps) {
    if (const auto* segment = std::get_if<Segment>(&step)) {
      bytes = std::max(bytes, segment->dram_bytes);
    }
  }
  return bytes;
}

}  // namespace

MemoryMap::MemoryMap(const Program& program)
    : sram(round_up(largest_dram(program), kCacheLine)),
      cores(sram + program.target.sram.bytes()),
      local_bytes(program.target.local_bytes()),
      core_bytes(local_bytes + round_up(4 * program.target.cores.accumulators, kCacheLine)),
      size(local(program.target.cores.count) + 4 * kSlack) {}

DecodedProgram::DecodedProgram(const Program& program, const ProgramCode& code,
                               const SimulatorOptions& options)
    : memory(program) {
  choose_kernel_target();
  Decoder decoder(program, options, *this);
  for (const SegmentCode& segment : code) decoder.add_segment(segment);
  decoder.prepare_weights();
}

}  // namespace cimc::inline runtime
