#include <fmt/format.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/Support/MemoryBuffer.h>

#include <algorithm>
#include <limits>

#include "frontend/source/onnx_io.h"
#include "frontend/source/proto.h"
#include "support/error.h"

namespace cimc::inline frontend::importer {
namespace {

onnx::ModelProto parse(std::string_view bytes, const std::string& where) {
  if (bytes.starts_with(kLfsSignature)) {
    throw Error(where, "this is a Git LFS pointer, not a model", "run 'git lfs pull'");
  }
  if (bytes.starts_with("PK\x03\x04")) {
    throw Error(where, "this is a zip archive, such as a PyTorch or Keras checkpoint",
                "export the model to ONNX");
  }
  if (bytes.size() > std::numeric_limits<int32_t>::max()) {
    throw Error(where, "it is over the 2 GiB that an ONNX file can hold",
                "save the model with external data");
  }
  onnx::ModelProto model;
  if (!model.ParseFromString(bytes) || !model.has_graph()) {
    throw Error(where, "this is not an ONNX model, or it is cut short",
                "copy, download or export it again");
  }
  if (model.graph().output().empty()) {
    throw Error(where, "the model has no outputs", "export it again");
  }
  if (!model.graph().sparse_initializer().empty()) {
    throw Error(where, "the model has sparse initializers", "export it with dense weights");
  }
  return model;
}

void read_interface(SourceGraph& graph, const onnx::GraphProto& proto) {
  llvm::StringSet<> stored;  // Old exporters list the weights as inputs too.
  for (const auto& tensor : proto.initializer()) stored.insert(tensor.name());
  for (const auto& input : proto.input()) {
    if (input.name().empty() || !stored.insert(input.name()).second) continue;
    graph.inputs.push_back(graph.named(input.name()));
    read_type(input.type(), graph[graph.inputs.back()]);
    if (is_plain(graph[graph.inputs.back()].type)) continue;
    throw Error(graph.path,
                fmt::format("input '{}' is not a tensor of plain numbers", input.name()),
                "export the model with float, integer or bool tensors as its inputs");
  }
  for (const auto& output : proto.output()) {
    const TensorId id = graph.named(output.name());
    if (id == kAbsent || std::exchange(graph[id].output, true)) continue;
    graph.outputs.push_back(id);
    if (!stored.contains(output.name())) read_type(output.type(), graph[id]);
    // An output may leave its type to be inferred.
    const bool is_container = output.type().value_case() != onnx::TypeProto::VALUE_NOT_SET &&
                              !output.type().has_tensor_type();
    if (!is_container && (graph[id].type == DType{} || is_plain(graph[id].type))) continue;
    throw Error(graph.path,
                fmt::format("output '{}' is not a tensor of plain numbers", output.name()),
                "export the model with float, integer or bool tensors as its outputs");
  }
}

/// libonnx copies the model more than once, so it sees the weights as inputs. It does not get the
/// declared shapes either, which go stale when a model is edited.
void set_weights_aside(SourceGraph& graph, onnx::GraphProto& proto) {
  proto.clear_value_info();
  proto.clear_input();
  for (auto& output : *proto.mutable_output()) {
    if (!output.type().has_tensor_type()) continue;
    output.mutable_type()->mutable_tensor_type()->clear_shape();
  }
  for (const TensorId id : graph.inputs) write_type(graph[id], *proto.add_input());
  google::protobuf::RepeatedPtrField<onnx::TensorProto> stored;
  stored.Swap(proto.mutable_initializer());
  for (onnx::TensorProto& initializer : stored) {
    const SourceTensor& tensor = graph[read_constant(graph, initializer)];
    if (tensor.constant->bytes && element_count(*tensor.shape) <= kSmallConstant) {
      write_constant(tensor, *proto.add_initializer());
    } else {
      write_type(tensor, *proto.add_input());
    }
  }
}

/// ONNX Runtime refuses two nodes of one name, and people need to tell layers apart.
void make_names_unique(std::vector<Node>& nodes) {
  llvm::StringSet<> names;
  for (Node& node : nodes) {
    while (!names.insert(node.name).second) node.name += fmt::format("_{}", names.size());
  }
}

void keep_as_written(SourceGraph& graph, const onnx::ModelProto& model) {
  const int64_t opset = standard_opset(model);
  if (opset < kOldestRuntimeOpset || opset >= kOldestOpset) return;
  onnx::GraphProto copy;
  *copy.mutable_node() = model.graph().node();
  graph.nodes_as_written = read_nodes(graph, copy);
  graph.opset_as_written = static_cast<int>(opset);
}

SourceGraph to_graph(onnx::ModelProto model, std::string name, std::string where) {
  SourceGraph graph{.name = std::move(name), .path = std::move(where)};
  constexpr int64_t kInitializersApartFromInputs = 4;
  model.set_ir_version(
      std::clamp<int64_t>(model.ir_version(), kInitializersApartFromInputs, onnx::IR_VERSION));
  lift_constant_nodes(*model.mutable_graph());
  read_interface(graph, model.graph());
  set_weights_aside(graph, *model.mutable_graph());
  normalize(model, graph.path);
  keep_as_written(graph, model);
  convert_opset(model, graph.path);
  for (const auto& opset : model.opset_import()) {
    graph.opsets[opset.domain()] = static_cast<int>(opset.version());
  }
  graph.nodes = read_nodes(graph, *model.mutable_graph());
  make_names_unique(graph.nodes);
  return graph;
}

onnx::ModelProto parse_file(const std::filesystem::path& path) {
  const auto file = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false,
                                                /*RequiresNullTerminator=*/false);
  if (!file) {
    throw Error(path.string(), fmt::format("it cannot be read ({})", file.getError().message()),
                "give the path of an ONNX file");
  }
  return parse((*file)->getBuffer(), path.string());
}

}  // namespace

SourceGraph load_model(const std::filesystem::path& path, bool allow_missing_weights) {
  onnx::ModelProto model = parse_file(path);
  const auto files = load_external_data(model, path.string(), path, allow_missing_weights);
  SourceGraph graph = to_graph(std::move(model), path.stem().string(), path.string());
  graph.weight_files.assign(files.begin(), files.end());
  return graph;
}

SourceGraph parse_model(std::string_view bytes, std::string name) {
  onnx::ModelProto model = parse(bytes, name);
  load_external_data(model, name, std::nullopt, false);
  return to_graph(std::move(model), name, name);
}

}  // namespace cimc::inline frontend::importer
