#include "backend/emit/build_nests.h"

#include <cmath>
#include <deque>
#include <ranges>

#include "backend/emit/conv_nest.h"
#include "backend/emit/group_buffers.h"
#include "backend/emit/vector_nest.h"

namespace cimc::inline backend {
namespace {

class NestBuilder {
 public:
  NestBuilder(const GraphPlan& plan, const Resources& resources,
              std::span<const std::vector<int64_t>> cores, ProgramParts& parts)
      : plan_(plan),
        flow_(*plan.flow),
        resources_(resources),
        cores_(cores),
        parts_(parts),
        chip_(parts.program.target),
        values_(plan, code_.loops),
        memories_(resources.target, code_.loops),
        weights_(resources.target, code_.loops, nest_),
        all_arrays_(code_.loops.add({"arrays", Memory::kArrays, chip_.cores.arrays})),
        all_weights_(
            code_.loops.add({"weights", Memory::kWeightBuffer, chip_.weight_buffer.bytes()})),
        copies_(flow_.layer_count()) {}

  GraphCode run() && {
    for (const Stage& stage : plan_.schedule.stages) {
      std::deque<GroupBuffers> groups;
      for (const Group& group : stage.groups)
        prepare(groups.emplace_back(plan_, stage, group, values_, code_.loops));
      nest_.repeat(ceil_div(flow_.batch(), stage.samples), [&](int64_t round) {
        samples_ = nth_part(flow_.batch(), stage.samples, round);
        for (GroupBuffers& group : groups) add_group(group);
        kept_lives_.clear();
      });
    }
    code_.loops.nest = std::move(nest_).take();
    code_.in_dram = values_.dram;
    code_.loaded_bytes = weights_.loaded_bytes();
    return std::move(code_);
  }

 private:
  /// The pass that the group is in.
  struct Pass {
    GroupBuffers& buffers;
    Range images;
  };

  const Layer& source(int64_t layer) const { return flow_.graph().layers[layer]; }
  int64_t piece_count() const { return std::ssize(parts_.program.debug.pieces); }

  std::span<const OutputSlice> slices(int64_t layer, Range channels) {
    return parts_.weights.slices(parts_.program, plan_.first_layer + layer, source(layer),
                                 plan_.layers[layer].mapping, channels);
  }
  Range weight_bytes(int64_t layer, Range channels) {
    const std::span<const OutputSlice> all = slices(layer, channels);
    return hull(all.front().bytes, all.back().bytes);
  }

  void prepare(GroupBuffers& buffers) {
    const Group& group = buffers.group;
    int64_t held = 0;
    bool others_pass = false;
    for (const auto& [member, holds] :
         std::views::zip(buffers.graph.members(), group.holds_weights)) {
      const int64_t bytes = plan_.layers[member.layer].blocking.cost.weight_bytes;
      held += holds ? bytes : 0;
      others_pass |= !holds && bytes > 0;
      const LineState& line = buffers.lines[member.line];
      if (!group.stream ||
          plan_.schedule.spaces[flow_.output(member.layer)] != MemorySpace::kLineBuffer)
        continue;
      code_.line_buffers.push_back({plan_.first_layer + member.layer,
                                    rows_of(line.ring, line) + rows_of(line.passing, line),
                                    line.row_bytes});
    }
    buffers.weights = weights_.add_layout(held, others_pass);
    const Tiling& tiling = group.tiling;
    code_.groups.push_back({group.stream, group.layers.shifted(plan_.first_layer),
                            ceil_div(buffers.graph.members()[0].rows, tiling.height), tiling.strips,
                            std::llround(group.estimated_cycles)});
  }

  int64_t rows_of(BufferId buffer, const LineState& line) const {
    return buffer == kNoBuffer ? 0 : code_.loops.buffers[buffer].size / line.row_bytes;
  }

  void add_group(GroupBuffers& buffers) {
    const GroupGraph& graph = buffers.graph;
    const Tiling& tiling = buffers.group.tiling;
    const Range images = images_of(flow_.output(graph.layers().begin));
    const int64_t first_piece = piece_count();
    nest_.repeat(graph.channel_parts(tiling), [&](int64_t part) {
      for (const auto& [index, line] : buffers.lines | std::views::enumerate)
        line.channels = graph.channels(index, tiling, part);
      hold_weights(buffers);
      nest_.repeat(ceil_div(images.size(), tiling.images), [&](int64_t round) {
        nest_.repeat(tiling.strips, [&](int64_t strip) {
          add_pass({buffers, nth_part(images.size(), tiling.images, round).shifted(images.begin)},
                   strip);
        });
      });
    });
    if (buffers.group.needs_dram) nest_.hold_back_loads();
    for (const LineState& line : buffers.lines) {
      note_life(line.ring, rows_of(line.ring, line), {first_piece, piece_count()});
      if (line.whole == kNoBuffer) continue;
      // The life of a kept value goes on through the groups that read it.
      const auto [life, is_new] = kept_lives_.try_emplace(line.whole, code_.lives.size());
      if (is_new) note_life(line.whole, line.extent.rows, {first_piece, piece_count()});
      code_.lives[life->second].pieces.end = piece_count();
    }
    if (!tiling.pipelined) return;
    for (const SlotRing& ring : buffers.partial_sums)
      note_life(ring.buffer, 0, {first_piece, piece_count()});
  }

  Range images_of(ValueId value) const {
    return flow_.is_constant(value)
               ? Range{0, flow_.images(value, 1)}
               : Range{flow_.images(value, samples_.begin), flow_.images(value, samples_.end)};
  }

  /// Loads the weights that stay for all the group's pieces, and finds those that never leave.
  void hold_weights(GroupBuffers& buffers) {
    weights_.use(buffers.weights);
    for (const auto& [member, holds] :
         std::views::zip(buffers.graph.members(), buffers.group.holds_weights)) {
      const int64_t layer = member.layer;
      const Range channels = buffers.lines[member.line].channels;
      copies_[layer] = {};
      if (holds) {
        // These loads belong to no piece of the layer's in particular.
        begin_piece(layer, {.channels = channels});
        copies_[layer] = weights_.hold(weight_bytes(layer, channels));
      } else if (resources_.residency(source(layer)) == Residency::kWeightBuffer) {
        const Range bytes = weight_bytes(layer, channels);
        int64_t next = chip_.weight_buffer.bytes() - resources_.buffered_bytes;
        if (const auto last = parts_.buffered.rbegin(); last != parts_.buffered.rend())
          next = last->second + last->first.size();
        copies_[layer] = {bytes, all_weights_,
                          parts_.buffered.try_emplace(bytes, next).first->second};
      }
    }
  }

  void add_pass(const Pass& pass, int64_t strip) {
    GroupBuffers& buffers = pass.buffers;
    const GroupGraph& graph = buffers.graph;
    const Stripes& stripes = buffers.stripes;
    const Tiling& tiling = buffers.group.tiling;
    const std::vector<Range> cols = graph.columns(tiling.strips, strip);
    for (const auto& [index, line] : buffers.lines | std::views::enumerate) {
      const ValueId value = graph.lines()[index].value;
      line.cols = cols[index];
      line.own_cols = graph.own_columns(index, tiling.strips, strip);
      const bool is_one_step = stripes.steps() == 1 && !tiling.pipelined;
      line.begin_pass(line.whole != kNoBuffer
                          ? images_of(value)
                          : flow_.images_read(graph.layers().begin, value, pass.images),
                      is_one_step ? stripes.step(0)[index].made : Range{0, line.extent.rows});
    }
    nest_.repeat(ceil_div(stripes.steps(), stripes.period()), [&](int64_t period) {
      const Range steps = nth_part(stripes.steps(), stripes.period(), period);
      nest_.repeat(steps.size(),
                   [&](int64_t step) { add_step(pass, stripes.step(steps.begin + step)); });
    });
  }

  void add_step(const Pass& pass, std::span<const RowStep> step) {
    GroupBuffers& buffers = pass.buffers;
    const GroupGraph& graph = buffers.graph;
    const bool is_pipelined = buffers.group.tiling.pipelined;
    for (auto&& [index, line] : buffers.lines | std::views::enumerate) {
      const bool is_shared =
          is_pipelined && flow_.images(graph.lines()[index].value, flow_.batch()) < graph.images();
      if (!is_shared) line.begin_step(step[index]);
    }
    std::vector<int64_t> first_pieces;
    for (const auto& [index, member] : graph.members() | std::views::enumerate) {
      first_pieces.push_back(piece_count());
      const LineState& out = buffers.lines[member.line];
      const Range rows = step[member.line].made;
      if (rows.empty() || out.cols.empty()) continue;
      const int64_t image = rows.begin / member.rows;
      add_piece(buffers, index, is_pipelined ? Range{image, image + 1} : pass.images,
                {rows.shifted(-image * member.rows), out.cols, out.channels});
      for (const SlotRing* ring : {&buffers.partial_sums[index], &buffers.staging[index]}) {
        if (!is_pipelined) note_life(ring->buffer, 0, {first_pieces.back(), piece_count()});
      }
    }
    first_pieces.push_back(piece_count());
    for (const LineState& line : buffers.lines) {
      if (line.passing == kNoBuffer) continue;
      const Range members = code_.loops.buffers[line.passing].layers.shifted(-graph.layers().begin);
      note_life(line.passing, rows_of(line.passing, line),
                {first_pieces[members.begin], first_pieces[members.end]});
    }
  }

  void begin_piece(int64_t layer, const Box& box) {
    nest_.set_piece(piece_count());
    parts_.program.debug.pieces.push_back({plan_.first_layer + layer, box});
  }

  void add_piece(GroupBuffers& buffers, int64_t member, Range images, const Box& box) {
    const int64_t layer = buffers.graph.members()[member].layer;
    begin_piece(layer, box);
    FeatureMover features(buffers.graph, member, buffers.lines, buffers.staging[member], nest_);
    const PieceContext piece{.layer = source(layer),
                             .index = plan_.first_layer + layer,
                             .operand = operand_extent(flow_.graph(), source(layer)),
                             .images = images,
                             .box = box,
                             .blocking = plan_.layers[layer].blocking,
                             .cores = cores_[layer],
                             .nest = nest_,
                             .features = features,
                             .memories = memories_,
                             .partial_sums = buffers.partial_sums[member]};
    if (!flow_.traits(layer).on_arrays) return add_vector_piece(piece);
    if (resources_.residency(piece.layer) == Residency::kArrays) {
      return add_stationary_conv(piece, resources_.placement.at(&piece.layer),
                                 slices(layer, {0, flow_.output_extent(layer).channels}),
                                 all_arrays_);
    }
    add_written_conv(piece, plan_.layers[layer].mapping, slices(layer, box.channels), weights_,
                     copies_[layer]);
  }

  void note_life(BufferId buffer, int64_t rows, Range pieces) {
    if (buffer != kNoBuffer && !pieces.empty()) code_.lives.push_back({buffer, {0, rows}, pieces});
  }

  const GraphPlan& plan_;
  const Dataflow& flow_;
  const Resources& resources_;
  std::span<const std::vector<int64_t>> cores_;
  ProgramParts& parts_;
  const Target& chip_;
  GraphCode code_;
  NestWriter nest_;
  ValueBuffers values_;
  CoreMemories memories_;
  WeightMover weights_;
  BufferId all_arrays_, all_weights_;  // For weights that stay.
  std::vector<WeightCopy> copies_;     // By layer.
  Range samples_;
  std::map<BufferId, size_t> kept_lives_;  // In this round of the stage.
};

}  // namespace

GraphCode build_nests(const GraphPlan& plan, const Resources& resources,
                      std::span<const std::vector<int64_t>> cores, ProgramParts& parts) {
  return NestBuilder(plan, resources, cores, parts).run();
}

}  // namespace cimc::inline backend
