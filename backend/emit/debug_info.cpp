#include "backend/emit/debug_info.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace cimc::inline backend {
namespace {

DebugInfo::Layer describe_layer(const GraphPlan& plan, int64_t index, const Resources& resources) {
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
  if (!plan.flow->traits(index).on_arrays) return info;
  const ConvShape shape = conv_shape(graph, layer, resources.target);
  info.mapping = to_string(plan.layers[index].mapping);
  info.weights = shape.weights();
  info.least_activations = out.extent.images * least_activations(shape, resources.target);
  const auto placed = resources.placement.find(&layer);
  if (placed != resources.placement.end() && placed->second.replication.copies > 1)
    info.mapping += fmt::format(", {} copies", placed->second.replication.copies);
  return info;
}

/// Ping-pong groups in a row read as one.
void describe_groups(const GraphCode& code, DebugInfo& debug) {
  for (const DebugInfo::Group& group : code.groups) {
    if (&group == code.groups.data() || group.stream || debug.groups.back().stream) {
      debug.groups.push_back(group);
      continue;
    }
    DebugInfo::Group& run = debug.groups.back();
    run = {false, hull(run.layers, group.layers), std::max(run.stripes, group.stripes),
           std::max(run.strips, group.strips), run.estimated_cycles + group.estimated_cycles};
  }
}

void describe_memory(const GraphPlan& plan, const GraphCode& code, DebugInfo& debug) {
  std::vector<int64_t> changes(plan.layers.size() + 1);
  for (const Buffer& buffer : code.loops.buffers) {
    if (buffer.memory != Memory::kSram) continue;
    changes[buffer.layers.begin + (buffer.overwrites == kNoBuffer ? 0 : 1)] += buffer.size;
    changes[buffer.layers.end] -= buffer.size;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  debug.peak_sram = std::max(debug.peak_sram, std::ranges::max(changes));
  for (const auto& [id, rows, pieces] : code.lives) {
    const Buffer& buffer = code.loops.buffers[id];
    debug.allocations.push_back(
        {buffer.name, rows, Range{0, buffer.size}.shifted(buffer.address), pieces});
  }
  debug.line_buffers.append_range(code.line_buffers);
}

}  // namespace

void describe_graph(const GraphPlan& plan, const Resources& resources, const GraphCode& code,
                    DebugInfo& debug) {
  for (int64_t index = 0; index < std::ssize(plan.layers); ++index) {
    debug.layers.push_back(describe_layer(plan, index, resources));
    const Blocking& b = plan.layers[index].blocking;
    debug.peak_local =
        std::max(debug.peak_local, (b.halves_local ? 2 : 1) * (b.input_bytes + b.operand_bytes));
    if (plan.flow->traits(index).on_arrays)
      debug.peak_accumulators =
          std::max(debug.peak_accumulators, (b.halves_sums ? 2 : 1) * b.depth * b.sums);
  }
  debug.peak_weight_buffer =
      std::max(debug.peak_weight_buffer,
               resources.buffered_bytes +
                   std::min(code.loaded_bytes, resources.target.weight_buffer.bytes()));
  describe_groups(code, debug);
  describe_memory(plan, code, debug);
}

}  // namespace cimc::inline backend
