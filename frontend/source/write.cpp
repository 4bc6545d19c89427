#include <fmt/format.h>
#include <llvm/ADT/DenseSet.h>
#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <limits>

#include "frontend/source/onnx_io.h"
#include "frontend/source/proto.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace cimc::inline frontend::importer {
namespace {

constexpr int64_t kIrVersion = 10;

void write_attribute(const Attribute& attribute, onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  std::visit(Overloaded{[&](int64_t value) {
                          proto.set_type(Proto::INT);
                          proto.set_i(value);
                        },
                        [&](float value) {
                          proto.set_type(Proto::FLOAT);
                          proto.set_f(value);
                        },
                        [&](const std::string& value) {
                          proto.set_type(Proto::STRING);
                          proto.set_s(value);
                        },
                        [&](const std::vector<int64_t>& values) {
                          proto.set_type(Proto::INTS);
                          proto.mutable_ints()->Add(values.begin(), values.end());
                        },
                        [&](const std::vector<float>& values) {
                          proto.set_type(Proto::FLOATS);
                          proto.mutable_floats()->Add(values.begin(), values.end());
                        },
                        [&](const OpaqueAttribute& opaque) {
                          ensure(proto.ParseFromString(opaque.bytes), "a lost attribute");
                        }},
             attribute);
}

/// Adds the nodes, and each tensor that they lack: stored if `stores` says so, or else as an input.
void write_graph(const SourceGraph& graph, std::span<const Node> nodes,
                 std::span<const TensorId> outputs,
                 llvm::function_ref<bool(const SourceTensor&)> stores, onnx::GraphProto& proto) {
  llvm::DenseSet<TensorId> present;
  const auto provide = [&](TensorId id) {
    if (!present.insert(id).second) return;
    const SourceTensor& tensor = graph[id];
    if (tensor.constant && tensor.constant->bytes && stores(tensor)) {
      write_constant(tensor, *proto.add_initializer());
    } else {
      write_type(tensor, *proto.add_input());
    }
  };
  for (const Node& node : nodes) {
    std::ranges::for_each(node.reads(), provide);
    present.insert_range(node.writes());
    write_node(graph, node, *proto.add_node());
  }
  for (const TensorId id : outputs) {
    provide(id);
    write_type(graph[id], *proto.add_output());
  }
}

/// ONNX's inference gives up on what a Loop carries, since it may change shape. If the body's
/// result has the shape that the variable starts with, it does not.
void infer_carried_shapes(SourceGraph& graph, const Node& loop, const onnx::GraphProto& body) {
  for (int i = 0; i + 2 < std::ssize(loop.inputs) && i + 1 < body.output_size() &&
                  i < std::ssize(loop.outputs);
       ++i) {
    if (loop.inputs[i + 2] == kAbsent || loop.outputs[i] == kAbsent) continue;
    SourceTensor result;
    read_type(body.output(i + 1).type(), result);
    if (result.has_fixed_shape() && result.shape == graph[loop.inputs[i + 2]].shape) {
      graph[loop.outputs[i]].shape = result.shape;
    }
  }
}

}  // namespace

void write_constant(const SourceTensor& tensor, onnx::TensorProto& proto) {
  if (is_plain(tensor.type)) {
    proto.set_data_type(static_cast<int32_t>(tensor.type));
    proto.mutable_dims()->Add(tensor.shape->begin(), tensor.shape->end());
    proto.set_raw_data(*tensor.constant->bytes);
  } else {
    ensure(proto.ParseFromString(*tensor.constant->bytes), "a lost constant");
  }
  proto.set_name(tensor.name);
}

void write_type(const SourceTensor& tensor, onnx::ValueInfoProto& proto) {
  proto.set_name(tensor.name);
  if (!tensor.container.empty()) {
    ensure(proto.mutable_type()->ParseFromString(tensor.container), "a lost type");
  }
  if (tensor.type == DType{}) return;
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(tensor.type));
  if (!tensor.shape) return;
  auto& shape = *type.mutable_shape();
  for (const int64_t size : *tensor.shape) {
    auto& dim = *shape.add_dim();
    if (size >= 0) dim.set_dim_value(size);
  }
}

void write_node(const SourceGraph& graph, const Node& node, onnx::NodeProto& proto) {
  const auto name_of = [&](TensorId id) { return id == kAbsent ? "" : graph[id].name; };
  proto.set_name(node.name);
  proto.set_op_type(node.op);
  proto.set_domain(node.domain);
  for (const TensorId id : node.inputs) proto.add_input(name_of(id));
  for (const TensorId id : node.outputs) proto.add_output(name_of(id));
  for (const auto& [name, attribute] : node.attributes) {
    onnx::AttributeProto& written = *proto.add_attribute();
    write_attribute(attribute, written);
    written.set_name(name);
  }
}

std::string write_model(const SourceGraph& graph, std::span<const Node> nodes,
                        std::span<const TensorId> outputs, Constants constants) {
  onnx::ModelProto model;
  model.set_ir_version(kIrVersion);
  model.set_producer_name("cimc");
  for (const auto& [domain, version] : graph.opsets) {
    const auto may_use = [&](const Node& node) {
      return node.domain == domain || node.has_subgraph();
    };
    if (!domain.empty() && std::ranges::none_of(nodes, may_use)) continue;
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  model.mutable_graph()->set_name("graph");
  const auto stores = [&](const SourceTensor& tensor) {
    return constants == Constants::kStored || !is_plain(tensor.type);
  };
  write_graph(graph, nodes, outputs, stores, *model.mutable_graph());
  if (model.ByteSizeLong() > std::numeric_limits<int32_t>::max()) {
    throw Error(graph.path, "the part that ONNX Runtime must run has over 2 GiB of weights",
                "compile a part of the model, or use --timing-only without its weight file");
  }
  return model.SerializeAsString();
}

void replace_subgraph(Node& node, const std::string& attribute, const SourceGraph& body,
                      std::span<const Node> nodes) {
  onnx::AttributeProto written;
  written.set_type(onnx::AttributeProto::GRAPH);
  onnx::GraphProto& proto = *written.mutable_g() = parse_subgraph(node, attribute);
  lift_constant_nodes(proto);
  llvm::DenseSet<TensorId> added;
  proto.clear_node();
  proto.clear_value_info();
  for (const Node& inner : nodes) {
    write_node(body, inner, *proto.add_node());
    for (const TensorId id : inner.reads()) {
      if (body.is_constant(id) && !body[id].original && added.insert(id).second) {
        write_constant(body[id], *proto.add_initializer());
      }
    }
  }
  node.attributes[attribute] = OpaqueAttribute{written.SerializeAsString(), true};
}

bool infer_outputs(SourceGraph& graph, const Node& node) {
  const auto opset = graph.opsets.find(node.domain);
  if (opset == graph.opsets.end() ||
      !onnx::OpSchemaRegistry::Schema(node.op, opset->second, node.domain)) {
    return false;
  }
  const auto untyped = [&](TensorId id) {
    return graph[id].type == DType{} && graph[id].container.empty();
  };
  if (std::ranges::any_of(node.reads(), untyped)) return true;

  onnx::GraphProto proto;
  const auto is_small = [](const SourceTensor& tensor) {
    return element_count(*tensor.shape) <= kSmallConstant;
  };
  write_graph(graph, {&node, 1}, {}, is_small, proto);
  // ONNX Runtime is lenient about the shapes that subgraphs declare, so we are too.
  // Their types are checked once their nodes are respelt for it.
  const bool strict = !node.has_subgraph();
  const onnx::ShapeInferenceOptions options(/*check_type=*/strict, strict);
  try {
    onnx::shape_inference::InferShapes(&proto, {graph.opsets.begin(), graph.opsets.end()},
                                       onnx::OpSchemaRegistry::Instance(), options);
  } catch (const std::exception& error) {
    const std::string_view text = first_line(error.what());
    const size_t tag = text.rfind("Error] ");  // The cause comes after the last such tag.
    graph.reject(node, tag == text.npos ? text : text.substr(text.find(' ', tag) + 1));
  }
  for (const auto& info : proto.value_info()) {
    read_type(info.type(), graph[graph.named(info.name())]);
  }
  if (node.is("Loop")) infer_carried_shapes(graph, node, proto.node(0).attribute(0).g());
  return true;
}

}  // namespace cimc::inline frontend::importer
