#include "runtime/exec/decoder.h"

#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "machine/isa/rings.h"
#include "runtime/analog/noise.h"
#include "runtime/exec/array_contents.h"
#include "runtime/schedule/order.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace cimc::inline runtime {
namespace {

constexpr int64_t kCacheLine = 64;

/// The inputs that the tiles for `outputs` read along one axis.
int64_t swept_inputs(const TileAxis& axis, int64_t outputs) {
  return (axis.sweep(outputs) - 1) * axis.advance * axis.stride + (axis.inputs - 1) * axis.gap + 1;
}

int64_t largest_dram(const Program& program) {
  int64_t bytes = 0;
  for (const Segment* segment : segments_of(program)) bytes = std::max(bytes, segment->dram_bytes);
  return bytes;
}

int64_t instruction_count(const Segment& segment) {
  int64_t count = 0;
  for (const Queue& queue : segment.queues) count += run_length(queue);
  return count;
}

int64_t instruction_count(const Program& program) {
  int64_t count = 0;
  for (const Segment* segment : segments_of(program)) count += instruction_count(*segment);
  return count;
}

}  // namespace

/// Numbers contents and sites as it meets them, so that two decoders of one program agree.
class DecodedProgram::Decoder {
 public:
  using Sink = std::function<void(const ReadyOps&)>;

  Decoder(const Program& program, const SimulatorOptions& options, const MemoryMap& memory)
      : program_(program), options_(options), memory_(memory), segments_(segments_of(program)) {
    decode(program.prologue, nullptr);
  }

  /// With a `sink`, the operations go there and are not kept.
  DecodedSegment next_segment(const Sink& sink) {
    segment_ = {.accumulators_used = std::vector<int64_t>(program_.target.cores.count)};
    staged_.reset();
    const Segment& segment = *segments_.at(started_++);
    if (!sink) ready_.ops.reserve(instruction_count(segment));
    decode(segment.queues, sink);
    return std::move(segment_);
  }

  /// Packs the contents that the ideal Macs saw, and programs the cells of the analog ones.
  void prepare_weights(DecodedProgram& decoded) const {
    const std::vector<int64_t> numbers(ideal_contents_.begin(), ideal_contents_.end());
    decoded.packed.resize(numbers.empty() ? 0 : numbers.back() + 1);
    tbb::parallel_for(size_t{0}, numbers.size(), [&](size_t i) {
      decoded.packed[numbers[i]] = pack(tracker_.contents(numbers[i]), program_, decoded.pool);
    });
    if (sites_.empty()) return;
    const AnalogChip chip(program_, options_);
    const std::vector<std::pair<Site, int64_t>> sites(sites_.begin(), sites_.end());
    decoded.arrays.resize(sites.size());
    tbb::parallel_for(size_t{0}, sites.size(), [&](size_t i) {
      const auto& [site, number] = sites[i];
      decoded.arrays[number] =
          chip.program_array(tracker_.contents(site.contents), site, decoded.pool);
    });
  }

 private:
  void decode(const std::vector<Queue>& queues, const Sink& sink) {
    constexpr size_t kOpsAtOnce = 256;
    const auto hand_over = [&] {
      sink(ready_);
      ready_.ops.clear();
      ready_.vector_ops.clear();
      ready_.wrapped.clear();
    };
    ExecutionOrder order(queues, engine_count(program_.target.cores.count), Turns::kByPiece);
    while (order.next()) {
      add(order.engine(), order.cursor());
      if (sink && ready_.ops.size() >= kOpsAtOnce) hand_over();
    }
    if (sink) hand_over();
  }

  void add(EngineId engine, const Cursor& cursor) {
    const int64_t core = core_of(engine);
    const auto name = [&] { return noise_key(started_, engine, cursor.index()); };
    ring_ = access_ring(*cursor);
    const Operation& operation = finish_of(cursor->operation) != nullptr
                                     ? ready_.vector_ops.emplace_back(cursor->operation)
                                     : cursor->operation;
    std::visit(Overloaded{[&](const Fetch& op) { add_moves(op, 0, memory_.sram); },
                          [&](const Store& op) { add_moves(op, memory_.sram, 0); },
                          [&](const Feed& op) { add_feed(op, core); },
                          [&](const Load& op) { tracker_.load(op, ring_); },
                          [&](const Write& op) { tracker_.write(core, op, ring_); },
                          [&](const Mac& op) { add_mac(op, core, name()); },
                          [&](const Drain& op) { add_drain(op, core); },
                          [&](const Reduce& op) { add_window(op, core).reduce = &op; },
                          [&](const Sample& op) { add_window(op, core).sample = &op; }},
               operation);
  }

  /// The rows on the SRAM's side may wrap.
  template <class Op>
  void add_moves(const Op& t, int64_t from, int64_t to) {
    const auto add_rows = [&](int64_t rows, int64_t src, int64_t dst) {
      const Copy shape{rows,      t.cols,        t.channels, t.src_row,
                       t.src_col, t.src_channel, t.dst_row,  t.dst_col};
      ready_.ops.emplace_back(Move{from + src, to + dst, shape.simplified()});
    };
    const bool is_fetch = std::is_same_v<Op, Fetch>;
    const auto [before, after, restart] = is_fetch ? wrap_access(t.dst, t.rows, t.dst_row, ring_)
                                                   : wrap_access(t.src, t.rows, t.src_row, ring_);
    add_rows(before, t.src, t.dst);
    if (after == 0) return;
    add_rows(after, is_fetch ? t.src + before * t.src_row : restart,
             is_fetch ? restart : t.dst + before * t.dst_row);
  }

  void add_feed(const Feed& feed, int64_t core) {
    add_moves(feed, memory_.sram, memory_.local(core));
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
    int64_t& used = segment_.accumulators_used[core];
    used = std::max(used, mac.dst + mac.rows * mac.cols * sub.tile.pixel_outputs());

    const Stage block{.src = memory_.local(core) + mac.src,
                      .in_rows = mac.in_rows,
                      .in_cols = mac.in_cols,
                      .channels = sub.tile.pixel_inputs(),
                      .top = mac.pad_top,
                      .left = mac.pad_left,
                      .zeros = &program_.layers[sub.layer].input_zero[sub.in_channel]};
    const int64_t contents = tracker_.contents_at(core, mac);
    const int64_t dst = memory_.accumulators(core) + 4 * mac.dst;
    if (program_.target.analog && !options_.ideal &&
        options_.analog_layer.value_or(sub.layer) == sub.layer) {
      add_analog_mac(mac, block, {core, mac.array, mac.row, mac.col, contents}, dst, name);
    } else {
      add_ideal_mac(mac, block, contents, dst);
    }
  }

  void add_ideal_mac(const Mac& mac, Stage stage, int64_t contents, int64_t dst) {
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
    ready_.ops.emplace_back(IdealMac{contents, dst, sweep});
    ideal_contents_.insert(contents);
  }

  void add_analog_mac(const Mac& mac, Stage stage, const Site& site, int64_t dst, uint64_t name) {
    const Tile& tile = program_.sub_operators[mac.sub].tile;
    stage.rows = swept_inputs(tile.y, mac.rows);
    stage.cols = swept_inputs(tile.x, mac.cols);
    add_stage(stage);
    const int64_t array = sites_.try_emplace(site, std::ssize(sites_)).first->second;
    ready_.ops.emplace_back(AnalogMac{array, dst, mac.rows, mac.cols, stage.pitch(), name});
  }

  void add_stage(const Stage& stage) {
    if (staged_ == stage) return;
    staged_ = stage;
    ready_.ops.emplace_back(stage);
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
    const auto scatter = [&](int64_t rows) {
      return Copy::scatter(rows, f.cols, f.channels * bytes, f.dst_row, f.dst_col);
    };
    const auto [before, after, restart] = wrap_access(f.dst, f.rows, f.dst_row, ring_);
    VectorOp op{.count = f.rows * f.cols * f.channels,
                .dst = memory_.sram + f.dst,
                .partials = f.partials,
                .result_shape = scatter(before),
                .finish = &f};
    if (after > 0) {
      op.wrapped = &ready_.wrapped.emplace_back(before * f.cols * f.channels * bytes,
                                                memory_.sram + restart, scatter(after));
    }
    if (f.spill == 0) {
      const Range channels{f.channel, f.channel + f.channels};
      op.epilogue =
          &epilogues_.try_emplace({f.layer, f.channel, f.channels}, layer.epilogue, channels)
               .first->second;
      if (layer.epilogue.combine != Combine::kNone) {
        op.operand = memory_.local(core) + f.operand;
        op.operand_shape = Copy::gather(f.rows, f.cols, f.channels, f.operand_row, f.operand_col);
      }
      const auto* pool = std::get_if<Pool>(&layer.reduction);
      op.divides = pool != nullptr && !pool->row_divisors.empty();
      op.watched = watch(f);
    }
    return std::get<VectorOp>(ready_.ops.emplace_back(op));
  }

  const int32_t* zeros_of(const Finish& f) {
    std::vector<int32_t>& zeros = zeros_[{f.layer, f.channel, f.channels}];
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
        f.top + (f.rows - 1) * f.row_step >= whole.rows ||
        f.left + (f.cols - 1) * f.col_step >= whole.cols ||
        !whole.box().channels.contains(Range{f.channel, f.channel + f.channels})) {
      throw Error(fmt::format("layer {:?}", layer.name),
                  "an instruction writes outside the output that the debug information gives",
                  "compile the program again");
    }
    return static_cast<int32_t>(found - options_.watched_layers.begin());
  }

  const Program& program_;
  const SimulatorOptions& options_;
  const MemoryMap& memory_;
  std::vector<const Segment*> segments_;
  size_t started_ = 0;
  Dot dot_ = best_dot();
  ContentsTracker tracker_{program_};
  std::set<int64_t> ideal_contents_;
  std::map<Site, int64_t> sites_;
  std::map<std::array<int64_t, 3>, FlatEpilogue> epilogues_;  // By layer and channels.
  std::map<std::array<int64_t, 3>, std::vector<int32_t>> zeros_;

  DecodedSegment segment_;
  ReadyOps& ready_ = segment_.kept;
  std::optional<Stage> staged_;
  std::optional<Range> ring_;  // Of the instruction in hand.
};

MemoryMap::MemoryMap(const Program& program)
    : sram(round_up(largest_dram(program), kCacheLine)),
      cores(sram + program.target.sram.bytes()),
      local_bytes(program.target.local_bytes()),
      core_bytes(local_bytes + round_up(4 * program.target.cores.accumulators, kCacheLine)),
      size(local(program.target.cores.count) + 4 * kSlack) {}

DecodedProgram::DecodedProgram(const Program& program, const SimulatorOptions& options)
    : memory(program), keeps_ops(instruction_count(program) <= options.most_kept_instructions) {
  choose_kernel_target();
  decoder_ = std::make_unique<Decoder>(program, options, memory);
  const Decoder::Sink discard = [](const ReadyOps&) {};
  const size_t count = segments_of(program).size();
  segments.reserve(count);  // Growing would copy the deques that operations point into.
  while (segments.size() < count) {
    segments.push_back(decoder_->next_segment(keeps_ops ? nullptr : discard));
  }
  decoder_->prepare_weights(*this);
}

DecodedProgram::~DecodedProgram() = default;

Replay::Replay(const Program& program, const SimulatorOptions& options,
               const DecodedProgram& decoded)
    : decoder_(std::make_unique<DecodedProgram::Decoder>(program, options, decoded.memory)) {}

Replay::~Replay() = default;

void Replay::next_segment(const std::function<void(const ReadyOps&)>& execute) {
  decoder_->next_segment(execute);
}

}  // namespace cimc::inline runtime
