#include "frontend/quantize/prepare.h"

#include <algorithm>

#include "frontend/quantize/channels.h"

namespace cimc::inline frontend {
namespace {

bool is_byte(DType type) { return type == DType::kUint8 || type == DType::kInt8; }

/// A byte at an edge is its own code.
void give_bytes_scales(FloatGraph& graph) {
  for (auto* ports : {&graph.inputs, &graph.outputs}) {
    for (Port& port : *ports) {
      FloatValue& value = graph.values[port.value];
      if (!is_byte(port.edge.tensor.type) || value.has_given_scales()) continue;
      value.given = {std::vector(value.extent.channels, 1.0F),
                     port.edge.tensor.type == DType::kInt8 ? -INT8_MIN : 0};
    }
  }
  for (auto* ports : {&graph.inputs, &graph.outputs}) {
    for (Port& port : *ports) port.edge.quantization = graph.values[port.value].given;
  }
}

/// The phases of a Resample share the scale of their output channel. Where they come from several
/// values, or from one whose own scales differ, a copy puts them on common scales first.
void gather_phases(FloatGraph& graph) {
  for (size_t i = 0; i < graph.layers.size(); ++i) {
    FloatLayer& layer = graph.layers[i];
    if (!has_phases(layer)) continue;
    const FloatValue& first = graph.values[layer.input.parts[0].value];
    if (reads_one_value(layer) && is_uniform(first.given.scale)) continue;
    const auto id = static_cast<ValueId>(graph.values.size());
    const Extent extent{graph.values[layer.output].extent.images, layer.input.rows,
                        layer.input.cols, layer.input.channels()};
    FloatLayer copy{.name = layer.name + "/gather",
                    .kind = "Copy",
                    .op = Map{},
                    .input = layer.input,
                    .output = id};
    layer.input.parts = {{.value = id, .count = extent.channels}};
    graph.values.push_back({.name = copy.name, .extent = extent});
    graph.layers.insert(graph.layers.begin() + static_cast<int64_t>(i++), std::move(copy));
  }
}

/// Whether the model gives both the layer's features and its weights as codes.
bool multiplies_codes(const FloatGraph& graph, const FloatLayer& layer) {
  const auto* conv = std::get_if<FloatConv>(&layer.op);
  const auto is_coded = [&](const Part& part) {
    return graph.values[part.value].has_given_scales();
  };
  return conv != nullptr && !conv->weight_scale.empty() &&
         std::ranges::all_of(layer.input.parts, is_coded);
}

}  // namespace

FloatNetwork prepare(FloatNetwork network) {
  for (FloatGraph& graph : graphs_of(network)) give_bytes_scales(graph);
  verify(network, "giving bytes their scales");
  for (FloatGraph& graph : graphs_of(network)) gather_phases(graph);
  verify(network, "gathering phases");
  return network;
}

ScalesWithoutData scales_without_data(const FloatNetwork& network) {
  using enum ScalesWithoutData;
  ScalesWithoutData worst = kBounded;
  bool quantized = false, only_codes = true;
  for (const FloatGraph& graph : graphs_of(network)) {
    for (const Port& port : graph.inputs) {
      if (graph.values[port.value].has_given_scales() || is_byte(port.edge.tensor.type)) continue;
      return kUnknown;
    }
    for (const FloatLayer& layer : graph.layers) {
      if (graph.values[layer.output].has_given_scales()) {
        quantized = true;
      } else if (layer.epilogue.combine == Combine::kDiv) {
        return kUnknown;
      } else if (layer.has_weights() || !layer.epilogue.function.empty()) {
        worst = kEstimated;
        only_codes = only_codes && multiplies_codes(graph, layer);
      }
    }
    // An input that was a float and is given a scale also marks a quantized model.
    for (const Port& port : graph.inputs) quantized |= !is_byte(port.edge.tensor.type);
  }
  return worst == kEstimated && !quantized && !only_codes ? kUnknown : worst;
}

}  // namespace cimc::inline frontend
