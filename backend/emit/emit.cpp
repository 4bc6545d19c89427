#include "backend/emit/emit.h"

#include <ranges>

#include "backend/emit/assign_cores.h"
#include "backend/emit/debug_info.h"
#include "backend/emit/group_buffers.h"
#include "backend/emit/resident_weights.h"
#include "backend/loops/derive_waits.h"
#include "backend/loops/encode.h"
#include "backend/memory/allocate.h"
#include "support/log.h"

namespace cimc::inline backend {
namespace {

std::vector<Queue> synchronize(LoopProgram& loops, const Target& chip) {
  const std::vector<Nest> by_engine = derive_waits(loops, chip.cores.count);
  loops.nest = Nest();
  return encode(by_engine, loops.buffers);
}

/// Says where the segment's tensors are in DRAM.
void bind(Segment& segment, const Dataflow& flow, const GraphCode& code) {
  const Graph& graph = flow.graph();
  const auto address = [&](ValueId value) {
    return code.loops.buffers[code.in_dram[value]].address;
  };
  for (const Port& port : graph.inputs) segment.inputs.push_back({port.edge, address(port.value)});
  for (const Port& port : graph.outputs)
    segment.outputs.push_back({port.edge, address(port.value)});
  for (ValueId value = 0; value < flow.value_count(); ++value) {
    if (!flow.is_constant(value) || flow.lifetime(value).empty()) continue;
    segment.constants.push_back({address(value), graph.values[value].codes});
    segment.constants.back().bytes.resize(
        flow.bytes(value, 1));  // For timing only, it has no codes.
  }
}

/// For each layer of `planned`, the weights of the convolution in `source` that has its output.
std::vector<std::span<const int8_t>> weights_by_layer(const Network& planned,
                                                      const Network& source) {
  std::vector<std::span<const int8_t>> weights;
  for (const auto& [step, source_step] : std::views::zip(planned.steps, source.steps)) {
    const auto* graph = std::get_if<Graph>(&step);
    if (graph == nullptr) continue;
    std::vector<std::span<const int8_t>> by_output(graph->values.size());
    for (const Layer& layer : std::get<Graph>(source_step).layers) {
      if (const auto* conv = std::get_if<Conv>(&layer.op)) by_output[layer.output] = conv->codes;
    }
    for (const Layer& layer : graph->layers) weights.push_back(by_output[layer.output]);
  }
  return weights;
}

int64_t allocate_dram(LoopProgram& loops) {
  return allocate(loops.buffers, Memory::kDram, INT64_MAX - 1);
}

}  // namespace

int64_t dram_bytes(const Plan& plan) {
  int64_t most = 0;
  for (const GraphPlan& graph : plan.graphs) {
    LoopProgram loops;
    const ValueBuffers values(graph, loops);
    most = std::max(most, allocate_dram(loops));
  }
  return most;
}

std::expected<Emitted, int64_t> emit(const Plan& plan, const Program& empty) {
  const Resources& resources = *plan.resources;
  const Target& chip = empty.target;
  Emitted emitted{{empty, WeightTable(resources.target)}};
  Program& program = emitted.parts.program;
  for (const GraphPlan& graph : plan.graphs) {
    const auto cores = assign_cores(graph, resources.target.cores.count);
    GraphCode& code =
        emitted.graphs.emplace_back(build_nests(graph, resources, cores, emitted.parts));
    verify(code.loops, "building the nests");

    const int64_t sram_bytes = allocate(code.loops.buffers, Memory::kSram, chip.sram.bytes());
    if (sram_bytes > chip.sram.bytes()) return std::unexpected(sram_bytes - chip.sram.bytes());
    Segment segment{.dram_bytes = allocate_dram(code.loops)};
    bind(segment, *graph.flow, code);

    segment.queues = synchronize(code.loops, chip);
    program.steps.emplace_back(std::move(segment));
  }
  LoopProgram prologue = place_resident_weights(plan, emitted.parts);
  verify(prologue, "placing resident weights");
  if (!prologue.nest.empty()) program.prologue = synchronize(prologue, chip);
  return emitted;
}

Program complete(Emitted emitted, const Plan& plan, const Network& planned, const Network& source) {
  Program program = std::move(emitted.parts.program);
  auto segments = std::exchange(program.steps, {});
  auto segment = segments.begin();
  for (const auto& step : source.steps) {
    const auto* host = std::get_if<HostStep>(&step);
    program.steps.push_back(host != nullptr ? *host : std::move(*segment++));
  }
  if (!source.timing_only) emitted.parts.weights.pack(program, weights_by_layer(planned, source));

  for (const GraphPlan& graph : plan.graphs) {
    for (const auto& line : to_string(graph.schedule, *graph.flow) | std::views::split('\n'))
      log_detail(std::string_view(line));
  }
  program.debug.model = source.name;
  program.debug.graph = to_string(planned);
  program.debug.host_macs = source.host_macs;
  for (const auto& [graph, code] : std::views::zip(plan.graphs, emitted.graphs))
    describe_graph(graph, *plan.resources, code, program.debug);
  return program;
}

}  // namespace cimc::inline backend
