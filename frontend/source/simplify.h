#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/source/graph.h"

namespace cimc::inline frontend::importer {

/// Works out every type and shape, and folds whatever does not depend on the inputs' values.
void simplify(SourceGraph& graph);

/// The same work in plainer nodes, if there are any: a QLinearConv becomes DequantizeLinear, Conv
/// and QuantizeLinear. The types and shapes of the node's inputs are known.
std::optional<std::vector<Node>> expand(SourceGraph& graph, const Node& node);

/// Gives uint8 weights to QOperator products of uint8 features. The numbers stay the same, but ONNX
/// Runtime's uint8-by-int8 kernels saturate on x86 without VNNI.
void make_weights_unsigned(SourceGraph& graph);

struct ExpandedOperator {
  std::string_view op, runs_as;
};
/// What `expand` and `undo_dynamic_quantization` handle, for people.
std::span<const ExpandedOperator> expanded_operators();

/// Rewrites DynamicQuantizeLinear and its integer products as float products, to be calibrated.
void undo_dynamic_quantization(SourceGraph& graph);

/// Lets each MaxPool pad its own input, in place of a Pad with the lowest float before it.
void absorb_low_pads(SourceGraph& graph);

/// Whether the node's output has the elements of its first input, in the same order.
bool only_reshapes(const Node& node);

}  // namespace cimc::inline frontend::importer
