#include <fmt/format.h>
#include <llvm/ADT/StringSet.h>
#include <onnx/shape_inference/implementation.h>
#include <onnx/version_converter/convert.h>

#include <algorithm>

#include "frontend/source/proto.h"
#include "support/error.h"

namespace cimc::inline frontend::importer {
namespace {

/// libonnx's converter takes quadratic time, so it gets this many nodes at once.
constexpr int kNodesPerPiece = 512;

/// Every tensor of the main graph, with its type where that is known.
using Types = llvm::StringMap<onnx::TypeProto>;

Types find_types(onnx::ModelProto& model) {
  onnx::shape_inference::InferShapes(model);  // Some conversions depend on ranks.
  const onnx::GraphProto& graph = model.graph();
  Types types;
  for (const auto& node : graph.node()) {
    for (const std::string& name : node.output()) types.try_emplace(name);
  }
  for (const auto& tensor : graph.initializer()) {
    auto& type = *types[tensor.name()].mutable_tensor_type();
    type.set_elem_type(tensor.data_type());
    type.mutable_shape();
    for (const int64_t dim : tensor.dims()) type.mutable_shape()->add_dim()->set_dim_value(dim);
  }
  for (const auto* infos : {&graph.input(), &graph.value_info(), &graph.output()}) {
    for (const auto& info : *infos) types[info.name()] = info.type();
  }
  return types;
}

/// Declares what the nodes read and write. Outputs keep their names when the converter replaces a
/// node.
void declare_tensors(onnx::GraphProto& piece, const Types& types) {
  llvm::StringSet<> declared{""};
  const auto declare = [&](const std::string& name, auto& infos) {
    if (!declared.insert(name).second) return;
    onnx::ValueInfoProto& info = *infos.Add();
    info.set_name(name);
    *info.mutable_type() = types.lookup(name);
  };
  for (const onnx::NodeProto& node : piece.node()) {
    for (const std::string& name : captured_names(node)) declare(name, *piece.mutable_input());
    for (const std::string& name : node.input()) declare(name, *piece.mutable_input());
    for (const std::string& name : node.output()) declare(name, *piece.mutable_output());
  }
}

onnx::GraphProto convert_piece(onnx::ModelProto piece, int opset, Types& types) {
  declare_tensors(*piece.mutable_graph(), types);
  const std::set<std::string> own = defined_names(piece.graph());
  onnx::GraphProto converted = onnx::version_conversion::ConvertVersion(piece, opset).graph();
  std::map<std::string, std::string> added;  // Their names are only unique in this piece.
  for (const std::string& name : defined_names(converted)) {
    if (own.contains(name)) continue;
    std::string& unused = added[name] = name;
    do {
      unused += fmt::format("_{}", types.size());
    } while (!types.try_emplace(unused).second);
  }
  rename(converted, added);
  return converted;
}

void convert_in_pieces(onnx::ModelProto& model, int opset) {
  Types types = find_types(model);
  onnx::GraphProto& graph = *model.mutable_graph();
  disguise_for_converter(graph, standard_opset(model));
  Nodes nodes;
  nodes.Swap(graph.mutable_node());
  for (int first = 0; first < nodes.size(); first += kNodesPerPiece) {
    onnx::ModelProto piece;
    piece.set_ir_version(model.ir_version());
    *piece.mutable_opset_import() = model.opset_import();
    piece.mutable_graph()->mutable_node()->Add(
        nodes.begin() + first, nodes.begin() + std::min(first + kNodesPerPiece, nodes.size()));
    const onnx::GraphProto converted = convert_piece(std::move(piece), opset, types);
    graph.mutable_node()->MergeFrom(converted.node());
    graph.mutable_initializer()->MergeFrom(converted.initializer());
  }
  for (auto& imported : *model.mutable_opset_import()) {
    if (imported.domain().empty()) imported.set_version(opset);
  }
}

}  // namespace

int64_t standard_opset(const onnx::ModelProto& model) {
  for (const auto& opset : model.opset_import()) {
    if (opset.domain().empty() || opset.domain() == "ai.onnx") return opset.version();
  }
  return kOldestOpset;
}

void convert_opset(onnx::ModelProto& model, const std::string& where) {
  const int64_t from = standard_opset(model);
  const int to = static_cast<int>(std::clamp<int64_t>(from, kOldestOpset, kNewestOpset));
  if (from == to) return;
  try {
    convert_in_pieces(model, to);
  } catch (const std::exception& error) {
    throw Error(where,
                fmt::format("its opset {} cannot be converted to {} ({})", from, to,
                            first_line(error.what())),
                fmt::format("export it with an opset from {} to {}", kOldestOpset, kNewestOpset));
  }
  repair_conversion(*model.mutable_graph(), from);
}

}  // namespace cimc::inline frontend::importer
