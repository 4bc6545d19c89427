#pragma once

// Checks the structure of a network of either kind.

#include <ranges>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/structure.h"

namespace cimc::inline ir {

/// A breach is an internal error that names the pass and the subject.
struct GraphChecks {
  std::string_view after_pass;
  bool timing_only = false;
  std::string_view subject;

  void require(bool holds, std::string_view breach) const;
  /// `items` has that size, or is empty.
  void require_size(const auto& items, int64_t size, std::string_view breach) const {
    require(items.empty() || std::ssize(items) == size, breach);
  }

  void check_quantization(const Quantization& quantization, int64_t channels) const;
  void check_edge(const Edge& edge, const Extent& held) const;
  /// An edge is quantized as its value is.
  void check_edge(const Edge& edge, const Quantization& held, int32_t bytes) const;
  void check_part(const Part& part, const Extent& held, const Operand& operand,
                  int64_t images) const;

  void check_op(const Map& map, const Operand& in, const Extent& out) const;
  void check_op(const Pool& pool, const Operand& in, const Extent& out) const;
  void check_op(const Resample& resample, const Operand& in, const Extent& out) const;
  void check_op(const auto& conv, const Operand& in, const Extent& out) const {
    check_window(conv.y);
    check_window(conv.x);
    require(conv.groups > 0 && in.channels() % conv.groups == 0 && out.channels % conv.groups == 0,
            "its groups do not divide its channels");
  }
  void check_weights(const auto& conv, const auto& weights, const Operand& in,
                     const Extent& out) const {
    require_size(weights,
                 out.channels * in.channels() / conv.groups * conv.y.kernel * conv.x.kernel,
                 "its weights have the wrong size");
    require(timing_only || !weights.empty(), "it has no weights");
  }

 private:
  void check_window(const Window& window) const;
  void check_taps(const Taps& taps, int64_t inputs, int64_t outputs) const;
};

/// `Rules` derives from GraphChecks, and has a `check` for what is its own in a value, in a port
/// with its value, and in a layer with its graph.
template <class Graph, class Rules>
class GraphVerifier {
 public:
  GraphVerifier(const Graph& graph, Rules rules)
      : graph_(graph), rules_(rules), defined_(graph.values.size()) {}

  void run() {
    for (const auto [id, value] : std::views::enumerate(graph_.values)) {
      check(value);
      defined_[id] = value.is_constant();
    }
    for (const Port& port : graph_.inputs) {
      check(port);
      define(port.value);
    }
    const std::vector<bool> without_layer = defined_;
    for (const auto& layer : graph_.layers) check(layer);
    std::vector<bool> needed(graph_.values.size());
    for (const Port& port : graph_.outputs) {
      check(port);
      rules_.require(defined_[port.value] && !without_layer[port.value], "no layer makes it");
      needed[port.value] = true;
    }
    for (const auto& layer : std::views::reverse(graph_.layers)) {
      rules_.subject = layer.name;
      rules_.require(needed[layer.output], "it reaches no output");
      for (const Part& part : layer.input.parts) needed[part.value] = true;
      for (const Part& part : layer.operand.parts) needed[part.value] = true;
    }
  }

 private:
  const Extent& extent(ValueId id) const {
    rules_.require(id >= 0 && id < std::ssize(graph_.values), "it names no value");
    return graph_.values[id].extent;
  }

  void define(ValueId id) {
    rules_.require(!defined_[id], "its value is defined twice");
    defined_[id] = true;
  }

  void check(const Graph::Value& value) {
    rules_.subject = value.name;
    const Extent& e = value.extent;
    rules_.require(std::min({e.images, e.rows, e.cols, e.channels}) > 0, "it is empty");
    rules_.require(!value.is_constant() || e.images == 1, "a constant has several images");
    rules_.require_size(value.source_channels, e.channels, "its source has other channels");
    rules_.require(!value.source || value.source->extent == e, "its source has another extent");
    rules_.check(value);
  }

  void check(const Port& port) {
    rules_.subject = port.edge.tensor.name;
    rules_.check_edge(port.edge, extent(port.value));
    rules_.check(port, graph_.values[port.value]);
  }

  void check(const Graph::Layer& layer) {
    rules_.subject = layer.name;
    const Extent& out = extent(layer.output);
    rules_.require(!layer.input.parts.empty(), "it reads nothing");
    for (const Operand* operand : {&layer.input, &layer.operand}) {
      for (const Part& part : operand->parts) {
        rules_.check_part(part, extent(part.value), *operand, out.images);
        rules_.require(defined_[part.value], "it reads a value before it is made");
      }
    }
    std::visit([&](const auto& op) { rules_.check_op(op, layer.input, out); }, layer.op);
    const Operand& second = layer.operand;
    rules_.require(layer.epilogue.combine == Combine::kNone
                       ? second.parts.empty()
                       : second.rows == out.rows && second.cols == out.cols &&
                             second.channels() == out.channels,
                   "its operand does not match its output");
    rules_.check(layer, graph_);
    define(layer.output);
  }

  const Graph& graph_;
  Rules rules_;
  std::vector<bool> defined_;
};

template <class Rules, class Graph>
void verify_network(const BasicNetwork<Graph>& network, std::string_view after_pass) {
  for (const auto& step : network.steps) {
    const auto* graph = std::get_if<Graph>(&step);
    if (graph) GraphVerifier(*graph, Rules{{after_pass, network.timing_only}}).run();
  }
}

}  // namespace cimc::inline ir
