#pragma once

// Prints a network of either kind.

#include <fmt/format.h>

#include <string>
#include <variant>

#include "ir/structure.h"

namespace cimc::inline ir::printer {

std::string describe(const TensorInfo& tensor);
std::string describe(const HostStep& step);
std::string describe(const Extent& extent);
std::string describe(const Quantization& quantization, int32_t bytes);
std::string describe(Combine combine);
std::string describe(const Part& part, int64_t channels);
std::string describe(const Map& map);
std::string describe(const Pool& pool);
std::string describe(const Resample& resample);
std::string describe_conv(const Window& y, const Window& x, int64_t groups);

template <class Conv>
  requires requires(Conv conv) { conv.groups; }
std::string describe(const Conv& conv) {
  return describe_conv(conv.y, conv.x, conv.groups);
}

/// `details` gives the text after a value's size, and after a layer's operands.
template <class Graph>
std::string describe_graph(const Graph& graph, const auto& details) {
  const auto value = [&](ValueId id) {
    return fmt::format("%{}: {}{}", id, describe(graph.values[id].extent),
                       details(graph.values[id]));
  };
  const auto operand = [&](const Operand& read) {
    std::string parts;
    for (const Part& part : read.parts) {
      parts +=
          (parts.empty() ? "" : " ") + describe(part, graph.values[part.value].extent.channels);
    }
    return fmt::format("({})", parts);
  };
  std::string text = "accelerator\n";
  for (const Port& port : graph.inputs) {
    text += fmt::format("  {} = input {}\n", value(port.value), describe(port.edge.tensor));
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (!graph.values[id].is_constant()) continue;
    text += fmt::format("  {} = constant {:?}\n", value(id), graph.values[id].name);
  }
  for (const auto& layer : graph.layers) {
    text += fmt::format("  {} = {} {}", value(layer.output),
                        std::visit([](const auto& op) { return describe(op); }, layer.op),
                        operand(layer.input));
    if (!layer.operand.parts.empty()) {
      text += fmt::format(" {} {}", describe(layer.epilogue.combine), operand(layer.operand));
    }
    text += fmt::format("{}  # {} {:?}\n", details(layer), layer.kind, layer.name);
  }
  for (const Port& port : graph.outputs) {
    text += fmt::format("  output {} = %{}\n", describe(port.edge.tensor), port.value);
  }
  return text;
}

template <class Graph>
std::string describe_network(const BasicNetwork<Graph>& network, const auto& details) {
  std::string text =
      fmt::format("network {:?}, with maps as rows x columns x channels\n", network.name);
  for (const TensorInfo& input : network.inputs) text += fmt::format("input {}\n", describe(input));
  for (const auto& step : network.steps) {
    const auto* graph = std::get_if<Graph>(&step);
    text += graph ? describe_graph(*graph, details) : describe(std::get<HostStep>(step));
  }
  for (const TensorInfo& output : network.outputs) {
    text += fmt::format("output {}\n", describe(output));
  }
  return text;
}

}  // namespace cimc::inline ir::printer
