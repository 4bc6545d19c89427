#include "midend/schedule.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.h"

namespace cimc::inline midend {
namespace {

void verify(const Group& group, const Stage& stage, const Schedule& schedule,
            const Dataflow& flow) {
  const Tiling& tiling = group.tiling;
  ensure(std::ssize(group.usual) == group.layers.size() &&
             std::ssize(group.holds_weights) == group.layers.size(),
         "a group does not describe each of its layers");
  ensure(tiling.images > 0 && tiling.strips > 0 && tiling.height > 0, "a group's pieces are empty");
  ensure(group.layers.size() == 1 || (tiling.channels == 0 && !tiling.direct),
         "a group of several layers is cut as only a lone one can be");
  for (int64_t layer = group.layers.begin; layer < group.layers.end; ++layer) {
    const ValueId value = flow.output(layer);
    switch (schedule.spaces[value]) {
      case MemorySpace::kLineBuffer:
        ensure(group.layers.contains(flow.lifetime(value)) && !flow.is_output(value),
               "a line buffer outlives its group");
        break;
      case MemorySpace::kSram:
        ensure(stage.layers().contains(flow.lifetime(value)), "a kept value outlives its stage");
        break;
      case MemorySpace::kDram:
        break;
    }
  }
}

}  // namespace

bool runs_alike(const Schedule& a, const Schedule& b) {
  const auto same_group = [](const Group& x, const Group& y) {
    return x.layers == y.layers && x.tiling == y.tiling && x.holds_weights == y.holds_weights;
  };
  return a.spaces == b.spaces &&
         std::ranges::equal(a.stages, b.stages, [&](const Stage& x, const Stage& y) {
           return x.samples == y.samples && std::ranges::equal(x.groups, y.groups, same_group);
         });
}

std::string to_string(const Schedule& schedule, const Dataflow& flow) {
  constexpr std::array kSpaces{"dram", "sram", "line buffer"};
  std::string text;
  for (const Stage& stage : schedule.stages) {
    text += fmt::format("stage of {}\n", stage.samples);
    for (const Group& group : stage.groups) {
      const Tiling& tiling = group.tiling;
      text += fmt::format("  {}{}{}{} strips={}\n",
                          tiling.pipelined ? "pipeline"
                          : group.stream   ? "stream"
                                           : "pingpong",
                          tiling.compact ? " compact" : "", tiling.staggered ? " staggered" : "",
                          tiling.direct ? " direct" : "", tiling.strips);
      for (int64_t i = 0; i < group.layers.size(); ++i) {
        const Layer& layer = flow.graph().layers[group.layers.begin + i];
        const Work& work = group.usual[i];
        text += fmt::format("    {} {}x{}x{}x{} to {}{}\n", layer.name, work.images, work.rows,
                            work.cols, work.channels,
                            kSpaces[static_cast<size_t>(schedule.spaces[layer.output])],
                            group.holds_weights[i] ? ", holds weights" : "");
      }
    }
  }
  return text;
}

void verify(const Schedule& schedule, const Dataflow& flow) {
  int64_t next = 0;
  for (const Stage& stage : schedule.stages) {
    ensure(stage.samples > 0 && stage.samples <= flow.batch(), "a stage does not suit the batch");
    for (const Group& group : stage.groups) {
      ensure(group.layers.begin == next && !group.layers.empty(),
             "the groups skip or repeat a layer");
      next = group.layers.end;
      verify(group, stage, schedule, flow);
    }
  }
  ensure(next == flow.layer_count(), "the groups leave out a layer");
}

}  // namespace cimc::inline midend
