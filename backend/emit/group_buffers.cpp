#include "backend/emit/group_buffers.h"

#include <ranges>

namespace cimc::inline backend {

ValueBuffers::ValueBuffers(const GraphPlan& plan, LoopProgram& loops)
    : dram(plan.flow->value_count(), kNoBuffer), kept(dram) {
  const Dataflow& flow = *plan.flow;
  // The layers of a group take turns, and so do those of a stage that runs more than once.
  std::vector<Range> groups(flow.layer_count()), runs(flow.layer_count());
  std::vector<int64_t> samples(flow.layer_count());
  for (const Stage& stage : plan.schedule.stages) {
    for (const Group& group : stage.groups) {
      for (int64_t layer = group.layers.begin; layer < group.layers.end; ++layer) {
        groups[layer] = group.layers;
        runs[layer] = stage.samples < flow.batch() ? stage.layers() : group.layers;
        samples[layer] = stage.samples;
      }
    }
  }
  for (ValueId value = 0; value < flow.value_count(); ++value) {
    const Range life = flow.lifetime(value);
    const MemorySpace space = plan.schedule.spaces[value];
    Buffer buffer{.name = flow.graph().values[value].name, .is_map = true};
    if (space == MemorySpace::kSram) {
      buffer.size = flow.bytes(value, samples[life.begin]);
      buffer.layers = hull(groups[life.begin], groups[life.end - 1]);
      kept[value] = loops.add(buffer);
    }
    const bool is_edge = flow.producer(value) < 0 || flow.is_output(value);
    if (space != MemorySpace::kDram && !is_edge) continue;
    buffer.memory = Memory::kDram;
    buffer.size = flow.bytes(value, flow.batch());
    buffer.layers =
        is_edge ? Range{0, flow.layer_count()} : hull(runs[life.begin], runs[life.end - 1]);
    dram[value] = loops.add(buffer);
  }
}

GroupBuffers::GroupBuffers(const GraphPlan& plan, const Stage& stage, const Group& group,
                           const ValueBuffers& values, LoopProgram& loops)
    : group(group),
      graph(*plan.flow, group.layers, plan.schedule.spaces, stage.samples),
      stripes(graph, group.tiling, Detail::kExact) {
  const Dataflow& flow = *plan.flow;
  const std::vector<LineWindow> windows = line_windows(graph, group.tiling, Detail::kExact);
  const std::vector<LineBuffer> sizes = line_buffers(graph, group.tiling, stripes, windows);
  for (const auto& [line, window, size] : std::views::zip(graph.lines(), windows, sizes)) {
    LineState& state = lines.emplace_back();
    state.extent = flow.extent(line.value);
    state.element_bytes = flow.element_bytes(line.value);
    state.is_direct = group.tiling.direct && !line.kept;
    state.is_pipelined = group.tiling.pipelined;
    state.dram = values.dram[line.value];
    state.whole = values.kept[line.value];
    state.pixel_bytes = (line.kept ? state.extent.channels : window.channels) * state.element_bytes;
    state.row_bytes = (line.kept ? state.extent.cols : window.cols) * state.pixel_bytes;
    const auto add = [&](int64_t rows, bool wraps, Range layers) {
      if (rows * size.row_bytes == 0) return kNoBuffer;
      return loops.add({flow.graph().values[line.value].name, Memory::kSram, rows * size.row_bytes,
                        wraps, true, layers});
    };
    state.ring = add(size.ring_rows, true, group.layers);
    state.passing = add(size.step_rows, false, size.layers);
    if (size.overwrites >= 0)
      loops.buffers[state.passing].overwrites = lines[size.overwrites].passing;
  }
  if (const std::optional<ValueId> old = graph.overwritten())
    loops.buffers[values.kept[flow.output(group.layers.begin)]].overwrites = values.kept[*old];

  for (int64_t layer = group.layers.begin; layer < group.layers.end; ++layer) {
    const auto add = [&](Blocking::Slots slots) {
      if (slots.count == 0) return SlotRing{};
      return SlotRing{loops.add({"(scratch)", Memory::kSram, slots.count * slots.bytes, true, false,
                                 group.tiling.pipelined ? group.layers : Range{layer, layer + 1}}),
                      slots.bytes, slots.count};
    };
    partial_sums.push_back(add(plan.layers[layer].blocking.partials));
    staging.push_back(add(plan.layers[layer].blocking.staging));
  }
}

}  // namespace cimc::inline backend
