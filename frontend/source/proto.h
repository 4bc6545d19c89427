#pragma once

// What the files that handle Protobuf share. Keep it out of the others: it is slow to compile.

#include <llvm/ADT/STLFunctionalExtras.h>
#include <onnx/onnx_pb.h>

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "frontend/source/graph.h"

namespace cimc::inline frontend::importer {

/// Constants with more elements are weights: no shape depends on their values.
constexpr int64_t kSmallConstant = 1024;

constexpr int kOldestRuntimeOpset = 7;  // That ONNX Runtime loads.
constexpr int kOldestOpset = 13;        // The exported model needs per-channel QuantizeLinear.
constexpr int kNewestOpset = 25;        // The newest that ONNX Runtime loads.

/// How the text starts that Git LFS leaves in place of a large file.
constexpr std::string_view kLfsSignature = "version https://git-lfs";

/// Moves external data into its tensors. Those whose file is missing stay marked as external, if
/// that is allowed. A model in memory has no `model_path`. Returns the files that it read.
std::set<std::filesystem::path> load_external_data(
    onnx::ModelProto& model, const std::string& where,
    const std::optional<std::filesystem::path>& model_path, bool allow_missing);

int64_t standard_opset(const onnx::ModelProto& model);
/// Converts a checked model to the nearest opset that we work in.
void convert_opset(onnx::ModelProto& model, const std::string& where);

/// Makes nodes that libonnx's converter would refuse or miss look like ones that it handles.
void disguise_for_converter(onnx::GraphProto& graph, int64_t opset);
/// Undoes that after the conversion, and restores the meaning that old nodes have lost in it.
void repair_conversion(onnx::GraphProto& graph, int64_t old_opset);

/// Sorts and checks the nodes, and inlines functions.
void normalize(onnx::ModelProto& model, const std::string& where);

/// Moves `proto`'s elements into the tensor of its name.
TensorId read_constant(SourceGraph& graph, onnx::TensorProto& proto);
void read_type(const onnx::TypeProto& proto, SourceTensor& tensor);
/// Takes in the initializers and Constant nodes, and returns the other nodes.
std::vector<Node> read_nodes(SourceGraph& graph, onnx::GraphProto& proto);
/// Turns the graph's own Constant nodes into initializers.
void lift_constant_nodes(onnx::GraphProto& proto);

void write_constant(const SourceTensor& tensor, onnx::TensorProto& proto);
void write_type(const SourceTensor& tensor, onnx::ValueInfoProto& proto);
void write_node(const SourceGraph& graph, const Node& node, onnx::NodeProto& proto);

/// libonnx follows the cause of an error with lines of context.
inline std::string_view first_line(std::string_view text) {
  return text.substr(0, text.find('\n'));
}

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

onnx::GraphProto parse_subgraph(const Node& node, std::string_view name);
/// Visits the nodes of subgraphs too.
void for_each_node(Nodes& nodes, llvm::function_ref<void(onnx::NodeProto&)> visit);
/// The names of a graph's inputs, initializers and results, and the empty name.
std::set<std::string> defined_names(const onnx::GraphProto& graph);
void rename(onnx::GraphProto& graph, const std::map<std::string, std::string>& names);
void for_each_subgraph(const onnx::NodeProto& node,
                       llvm::function_ref<void(const onnx::GraphProto&)> visit);
/// The names that a node's subgraphs read from outside, sorted.
std::vector<std::string> captured_names(const onnx::NodeProto& node);

}  // namespace cimc::inline frontend::importer
