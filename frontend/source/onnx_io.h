#pragma once

// Everything that needs libonnx, declared without its headers.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "frontend/source/graph.h"

namespace cimc::inline frontend::importer {

/// Reads and checks a model, inlines its functions, and converts it to an opset from 13 to 25.
SourceGraph load_model(const std::filesystem::path& path, bool allow_missing_weights);
/// The same for a model in memory, which cannot have external data.
SourceGraph parse_model(std::string_view bytes, std::string name);

/// The nodes of one branch of an If, which end in the If's outputs.
std::vector<Node> read_branch(SourceGraph& graph, const Node& if_node, bool condition);

/// One of a node's subgraphs as a graph of its own, with copies of the tensors that it captures.
SourceGraph read_subgraph(const SourceGraph& outer, const Node& node, std::string_view attribute);

/// Gives that subgraph other nodes. They may read constants that were added to `body` since.
void replace_subgraph(Node& node, const std::string& attribute, const SourceGraph& body,
                      std::span<const Node> nodes);

enum class Constants : uint8_t { kStored, kAsInputs };

/// A serialized model of `nodes`. Its inputs are whatever they read but neither make nor store.
std::string write_model(const SourceGraph& graph, std::span<const Node> nodes,
                        std::span<const TensorId> outputs,
                        Constants constants = Constants::kStored);

/// Sets the types and shapes of a node's outputs, as far as ONNX's inference knows them. Returns
/// false for an operator that ONNX does not define.
bool infer_outputs(SourceGraph& graph, const Node& node);

}  // namespace cimc::inline frontend::importer
