#include "backend/emit/tables.h"

#include <fmt/format.h>

#include <cmath>

#include "support/overloaded.h"

namespace cimc::inline backend {
namespace {

DebugInfo::Layer describe_layer(const GraphPlan& plan, int64_t index, const Target& target) {
  const Graph& graph = plan.flow->graph();
  const Layer& layer = graph.layers[index];
  const Value& out = graph.values[layer.output];
  DebugInfo::Layer info{
      .name = layer.name,
      .kind = layer.kind,
      .input = {out.extent.images, layer.input.rows, layer.input.cols, layer.input.channels()},
      .output = out.extent,
      .macs = layer.macs,
      .tensor = out.name,
      .quantization = out.quantization,
      .source = out.source,
      .source_channels = out.source_channels};
  for (const Read& read : plan.flow->reads(index)) {
    const int64_t source = plan.flow->producer(read.value);
    if (source >= 0 && !std::ranges::contains(info.sources, plan.first_layer + source)) {
      info.sources.push_back(plan.first_layer + source);
    }
  }
  if (std::holds_alternative<Conv>(layer.op)) {
    const ConvShape& shape = plan.planner->shape(index);
    info.mapping = to_string(plan.lowering.mappings[index]);
    info.weights = shape.weights();
    info.least_activations = out.extent.images * least_activations(shape, target);
    const ResidentLayer* resident = plan.planner->resident(index);
    if (resident != nullptr && resident->spread.copies > 1) {
      info.mapping += fmt::format(", {} copies", resident->spread.copies);
    }
  }
  return info;
}

void describe_memory(const GraphPlan& plan, int64_t first_piece, DebugInfo& debug) {
  const Graph& graph = plan.flow->graph();
  for (const MemoryPlan::Allocation& run : plan.memory.allocations) {
    const bool is_scratch = run.buffer == kNoBuffer;
    debug.allocations.push_back(
        {is_scratch ? "(scratch)" : graph.values[plan.memory.buffers[run.buffer].value].name,
         run.rows, run.addresses, run.pieces.shifted(first_piece)});
  }
  std::map<int64_t, DebugInfo::LineBuffer> lines;
  for (const Buffer& buffer : plan.memory.buffers) {
    if (plan.schedule.homes[buffer.value] != Home::kStream) continue;
    const int64_t layer = plan.first_layer + plan.flow->producer(buffer.value);
    DebugInfo::LineBuffer& line = lines[layer];
    line = {layer, std::max(line.rows, buffer.most_rows_live),
            std::max(line.row_bytes, buffer.row_bytes())};
  }
  for (const auto& [layer, line] : lines) debug.line_buffers.push_back(line);
}

}  // namespace

LayerParameters layer_parameters(const Graph& graph, const Layer& layer, const Target& target) {
  LayerParameters parameters{.epilogue = layer.epilogue};
  for (const Part& part : layer.input.parts) {
    const Quantization& quantization = graph.values[part.value].quantization;
    for (int64_t i = 0; i < part.count; ++i) {
      const int32_t zero = quantization.zero_of(part.first + i * part.step);
      parameters.input_zero.push_back(static_cast<uint8_t>(zero));
    }
  }
  std::visit(Overloaded{[&](const Conv&) {
                          for (int32_t& bias : parameters.epilogue.bias) {
                            bias = split_bias(bias, target.array.bias_rows).remainder;
                          }
                        },
                        [&](const auto& reduction) { parameters.reduction = reduction; }},
             layer.op);
  return parameters;
}

void describe_graph(const GraphPlan& plan, std::span<const Parkable> parked, int64_t first_piece,
                    Program& program) {
  DebugInfo& debug = program.debug;
  for (int64_t layer = 0; layer < plan.flow->layer_count(); ++layer) {
    debug.layers.push_back(describe_layer(plan, layer, program.target));
  }
  for (const Group& group : plan.schedule.groups) {
    constexpr double kParkingGain =
        0.6;  // The rest is lost: those arrays took the next weights early.
    double cycles = group.estimated_cycles;
    for (const Parkable& sub : parked) {
      if (group.layers.contains(sub.layer))
        cycles -= kParkingGain * ratio(sub.bytes, program.target.dram.bytes_per_cycle);
    }
    debug.groups.push_back({group.stream, group.layers.shifted(plan.first_layer), group.stripes,
                            group.strips, std::llround(std::max(cycles, 0.0))});
  }
  describe_memory(plan, first_piece, debug);
}

}  // namespace cimc::inline backend
