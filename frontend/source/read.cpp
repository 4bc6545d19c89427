#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "frontend/source/onnx_io.h"
#include "frontend/source/proto.h"
#include "support/error.h"

namespace cimc::inline frontend::importer {
namespace {

template <class Stored, class Field>
std::string pack(const Field& field) {
  const std::vector<Stored> elements(field.begin(), field.end());
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Stored)};
}

std::string take_elements(onnx::TensorProto& proto, DType type) {
  if (proto.has_raw_data()) return std::move(*proto.mutable_raw_data());
  if (type == DType::kFloat32) return pack<float>(proto.float_data());
  if (type == DType::kFloat64) return pack<double>(proto.double_data());
  if (type == DType::kInt64) return pack<int64_t>(proto.int64_data());
  if (type == DType::kUint64) return pack<uint64_t>(proto.uint64_data());
  if (type == DType::kUint32) return pack<uint32_t>(proto.uint64_data());
  if (byte_size(type) == 1) return pack<uint8_t>(proto.int32_data());
  if (byte_size(type) == 2) return pack<uint16_t>(proto.int32_data());
  return pack<int32_t>(proto.int32_data());
}

Attribute read_attribute(const onnx::AttributeProto& proto) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT:
      return proto.i();
    case onnx::AttributeProto::FLOAT:
      return proto.f();
    case onnx::AttributeProto::STRING:
      return proto.s();
    case onnx::AttributeProto::INTS:
      return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector<float>(proto.floats().begin(), proto.floats().end());
    default:
      return OpaqueAttribute{proto.SerializeAsString(), proto.has_g() || proto.graphs_size() > 0};
  }
}

Node read_node(SourceGraph& graph, const onnx::NodeProto& proto) {
  Node node{.name = proto.name(), .op = proto.op_type(), .domain = proto.domain()};
  if (node.name.empty() && proto.output_size() > 0) node.name = proto.output(0);
  for (const std::string& name : proto.input()) node.inputs.push_back(graph.named(name));
  for (const std::string& name : proto.output()) node.outputs.push_back(graph.named(name));
  for (const std::string& name : captured_names(proto)) node.captured.push_back(graph.named(name));
  for (const auto& attribute : proto.attribute()) {
    node.attributes[attribute.name()] = read_attribute(attribute);
  }
  return node;
}

std::optional<onnx::TensorProto> take_constant(onnx::NodeProto& node) {
  if (node.op_type() != "Constant" || !node.domain().empty() || node.attribute_size() != 1 ||
      node.output_size() != 1) {
    return std::nullopt;
  }
  onnx::AttributeProto& value = *node.mutable_attribute(0);
  onnx::TensorProto tensor;
  if (value.name() == "value") {
    tensor = std::move(*value.mutable_t());
  } else if (value.name() == "value_float" || value.name() == "value_floats") {
    tensor.set_data_type(onnx::TensorProto::FLOAT);
    *tensor.mutable_float_data() = value.floats();
    value.name() == "value_float" ? tensor.add_float_data(value.f())
                                  : tensor.add_dims(value.floats_size());
  } else if (value.name() == "value_int" || value.name() == "value_ints") {
    tensor.set_data_type(onnx::TensorProto::INT64);
    *tensor.mutable_int64_data() = value.ints();
    value.name() == "value_int" ? tensor.add_int64_data(value.i())
                                : tensor.add_dims(value.ints_size());
  } else {
    return std::nullopt;
  }
  tensor.set_name(node.output(0));
  return tensor;
}

}  // namespace

onnx::GraphProto parse_subgraph(const Node& node, std::string_view name) {
  const auto& stored = std::get<OpaqueAttribute>(node.attributes.at(std::string(name)));
  onnx::AttributeProto attribute;
  ensure(attribute.ParseFromString(stored.bytes), "a lost subgraph");
  return std::move(*attribute.mutable_g());
}

std::set<std::string> defined_names(const onnx::GraphProto& graph) {
  std::set<std::string> names{""};
  for (const auto& input : graph.input()) names.insert(input.name());
  for (const auto& tensor : graph.initializer()) names.insert(tensor.name());
  for (const auto& node : graph.node()) names.insert_range(node.output());
  return names;
}

void rename(onnx::GraphProto& graph, const std::map<std::string, std::string>& names) {
  const auto apply = [&](std::string& name) {
    if (const auto found = names.find(name); found != names.end()) name = found->second;
  };
  for (auto& input : *graph.mutable_input()) apply(*input.mutable_name());
  for (auto& output : *graph.mutable_output()) apply(*output.mutable_name());
  for (auto& tensor : *graph.mutable_initializer()) apply(*tensor.mutable_name());
  for (auto& node : *graph.mutable_node()) {
    std::ranges::for_each(*node.mutable_input(), apply);
    std::ranges::for_each(*node.mutable_output(), apply);
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) rename(*attribute.mutable_g(), names);
    }
  }
}

void for_each_subgraph(const onnx::NodeProto& node,
                       llvm::function_ref<void(const onnx::GraphProto&)> visit) {
  for (const auto& attribute : node.attribute()) {
    if (attribute.has_g()) visit(attribute.g());
    for (const auto& graph : attribute.graphs()) visit(graph);
  }
}

std::vector<std::string> captured_names(const onnx::NodeProto& node) {
  std::set<std::string> captured;
  for_each_subgraph(node, [&](const onnx::GraphProto& graph) {
    std::set<std::string> read;
    for (const auto& output : graph.output()) read.insert(output.name());
    for (const auto& inner : graph.node()) {
      read.insert_range(inner.input());
      read.insert_range(captured_names(inner));
    }
    std::ranges::set_difference(read, defined_names(graph),
                                std::inserter(captured, captured.end()));
  });
  return {captured.begin(), captured.end()};
}

TensorId read_constant(SourceGraph& graph, onnx::TensorProto& proto) {
  const std::string where = fmt::format("{}: tensor '{}'", graph.path, proto.name());
  const TensorId id = graph.named(proto.name());
  if (id == kAbsent || proto.data_type() == onnx::TensorProto::UNDEFINED ||
      !onnx::TensorProto::DataType_IsValid(proto.data_type())) {
    throw Error(where, "it has no name or no known type", "export the model again");
  }
  SourceTensor& tensor = graph[id];
  tensor.type = static_cast<DType>(proto.data_type());
  tensor.shape = Shape(proto.dims().begin(), proto.dims().end());
  check_size(*tensor.shape, false, where);
  tensor.constant.emplace();
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) return id;

  const bool plain = is_plain(tensor.type);
  std::string bytes = plain ? take_elements(proto, tensor.type) : proto.SerializeAsString();
  if (plain && std::ssize(bytes) != element_count(*tensor.shape) * byte_size(tensor.type)) {
    throw Error(where,
                fmt::format("its {} bytes do not make a {}{}", bytes.size(), to_string(tensor.type),
                            to_string(*tensor.shape)),
                "export the model again");
  }
  tensor.constant->bytes = std::make_shared<std::string>(std::move(bytes));
  onnx::TensorProto().Swap(&proto);  // Frees typed fields, which Clear would keep.
  return id;
}

void read_type(const onnx::TypeProto& proto, SourceTensor& tensor) {
  tensor.shape.reset();
  if (!proto.has_tensor_type()) {
    tensor.type = {};
    tensor.container = proto.SerializeAsString();
    return;
  }
  tensor.type = static_cast<DType>(proto.tensor_type().elem_type());
  if (!proto.tensor_type().has_shape()) return;
  tensor.shape.emplace();
  for (const auto& dim : proto.tensor_type().shape().dim()) {
    tensor.shape->push_back(dim.has_dim_value() ? dim.dim_value() : -1);
  }
}

void lift_constant_nodes(onnx::GraphProto& proto) {
  Nodes nodes;
  nodes.Swap(proto.mutable_node());
  for (onnx::NodeProto& node : nodes) {
    if (std::optional<onnx::TensorProto> tensor = take_constant(node)) {
      *proto.add_initializer() = std::move(*tensor);
    } else {
      *proto.add_node() = std::move(node);
    }
  }
}

std::vector<Node> read_nodes(SourceGraph& graph, onnx::GraphProto& proto) {
  lift_constant_nodes(proto);
  for (onnx::TensorProto& tensor : *proto.mutable_initializer()) read_constant(graph, tensor);
  std::vector<Node> nodes;
  for (const onnx::NodeProto& node : proto.node()) nodes.push_back(read_node(graph, node));
  return nodes;
}

std::vector<Node> read_branch(SourceGraph& graph, const Node& if_node, bool condition) {
  onnx::GraphProto branch = parse_subgraph(if_node, condition ? "then_branch" : "else_branch");
  if (branch.output_size() != std::ssize(if_node.outputs) || branch.input_size() > 0) {
    graph.reject(if_node, "its branch has the wrong number of inputs or outputs");
  }

  std::map<std::string, std::string> names;  // Other branches may use the same ones.
  for (const std::string& name : defined_names(branch)) {
    if (!name.empty()) names[name] = graph[graph.add_tensor(name)].name;
  }
  rename(branch, names);
  std::vector<Node> nodes = read_nodes(graph, branch);
  for (int i = 0; i < branch.output_size(); ++i) {
    if (if_node.outputs[i] == kAbsent) continue;
    nodes.push_back({.name = graph[if_node.outputs[i]].name,
                     .op = "Identity",
                     .inputs = {graph.named(branch.output(i).name())},
                     .outputs = {if_node.outputs[i]}});
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    nodes[i].origins = {nodes[i].name};
    nodes[i].name = fmt::format("{}/{}/{}", if_node.name, i, nodes[i].name);
  }
  return nodes;
}

SourceGraph read_subgraph(const SourceGraph& outer, const Node& node, std::string_view attribute) {
  onnx::GraphProto proto = parse_subgraph(node, attribute);
  SourceGraph graph{.path = outer.path, .opsets = outer.opsets};
  const std::set<std::string> own = defined_names(proto);
  for (const TensorId id : node.captured) {
    if (own.contains(outer[id].name)) continue;
    SourceTensor& copy = graph[graph.named(outer[id].name)] = outer[id];
    copy.output = false;
    copy.original = true;
  }
  for (const auto& input : proto.input()) {
    graph.inputs.push_back(input.name().empty() ? graph.add_tensor("") : graph.named(input.name()));
    read_type(input.type(), graph[graph.inputs.back()]);
  }
  graph.nodes = read_nodes(graph, proto);
  for (const auto& output : proto.output()) {
    const TensorId id = graph.named(output.name());
    if (id != kAbsent && !std::exchange(graph[id].output, true)) graph.outputs.push_back(id);
  }
  return graph;
}

}  // namespace cimc::inline frontend::importer
