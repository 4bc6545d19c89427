#include "frontend/export/model_writer.h"

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <functional>
#include <limits>
#include <ranges>
#include <set>

#include "support/error.h"
#include "support/onnx/session.h"
#include "support/overloaded.h"

namespace cimc::inline frontend {
namespace {

constexpr int64_t kLeastIrVersion = 8;

void describe(onnx::ValueInfoProto& proto, const TensorInfo& info, bool with_shape) {
  proto.set_name(info.name);
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(info.type));
  if (!with_shape) return;
  auto& shape = *type.mutable_shape();
  for (const int64_t size : info.shape) {
    auto& dim = *shape.add_dim();
    if (size >= 0) dim.set_dim_value(size);
  }
}

onnx::TensorProto& add_initializer(onnx::GraphProto& graph, const std::string& name, DType type,
                                   const Shape& shape) {
  onnx::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(static_cast<int32_t>(type));
  tensor.mutable_dims()->Assign(shape.begin(), shape.end());
  return tensor;
}

void rename_tensors(onnx::GraphProto& graph, const std::function<void(std::string&)>& rename) {
  graph.clear_value_info();
  for (auto& input : *graph.mutable_input()) rename(*input.mutable_name());
  for (auto& output : *graph.mutable_output()) rename(*output.mutable_name());
  for (auto& tensor : *graph.mutable_initializer()) rename(*tensor.mutable_name());
  for (auto& tensor : *graph.mutable_sparse_initializer()) {
    rename(*tensor.mutable_values()->mutable_name());
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    node.clear_name();  // Two steps may use the same one.
    std::ranges::for_each(*node.mutable_input(), rename);
    std::ranges::for_each(*node.mutable_output(), rename);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) rename_tensors(*attribute.mutable_g(), rename);
      for (auto& body : *attribute.mutable_graphs()) rename_tensors(body, rename);
    }
  }
}

/// Gives `model` the domains and functions that `part` relies on.
void import_definitions(onnx::ModelProto& model, const onnx::ModelProto& part) {
  model.set_ir_version(std::max(model.ir_version(), part.ir_version()));
  for (const auto& opset : part.opset_import()) {
    const auto same = [&](const auto& known) { return known.domain() == opset.domain(); };
    if (opset.domain() == "ai.onnx" || std::ranges::any_of(model.opset_import(), same)) continue;
    *model.add_opset_import() = opset;
  }
  for (const auto& function : part.functions()) {
    const auto same = [&](const auto& known) {
      return known.domain() == function.domain() && known.name() == function.name();
    };
    if (std::ranges::none_of(model.functions(), same)) *model.add_functions() = function;
  }
}

struct Tap {
  std::string name, tensor;
};

/// ONNX Runtime starts from the last node that nothing reads, and runs just what that needs before
/// it turns to the one before. So with the taps in reverse order, each runs once its tensor is
/// made.
void add_taps(onnx::ModelProto& model, std::span<const Tap> taps) {
  onnx::OperatorSetIdProto& opset = *model.add_opset_import();
  opset.set_domain(kTapDomain);
  opset.set_version(1);
  for (const Tap& tap : taps | std::views::reverse) {
    onnx::NodeProto& node = *model.mutable_graph()->add_node();
    node.set_domain(kTapDomain);
    node.set_op_type(kTapOperator);
    node.set_name(tap.name);
    node.add_input(tap.tensor);
  }
}

}  // namespace

struct ModelWriter::State {
  onnx::ModelProto model;
  std::vector<TensorInfo> outputs;
  std::vector<Tap> taps;
  std::set<std::string> reserved;
  std::string prefix;
  int64_t names_made = 0;

  onnx::GraphProto& graph() { return *model.mutable_graph(); }
};

ModelWriter::ModelWriter(std::string_view name, int64_t opset, std::span<const TensorInfo> inputs,
                         std::span<const TensorInfo> outputs)
    : state_(std::make_unique<State>()) {
  state_->model.set_ir_version(kLeastIrVersion);
  state_->model.set_producer_name("cimc");
  state_->model.add_opset_import()->set_version(opset);
  state_->graph().set_name(name.empty() ? "model" : std::string(name));
  state_->outputs.assign(outputs.begin(), outputs.end());
  for (const TensorInfo& input : inputs) {
    describe(*state_->graph().add_input(), input, true);
    state_->reserved.insert(input.name);
  }
  for (const TensorInfo& output : outputs) state_->reserved.insert(output.name);
}

ModelWriter::~ModelWriter() = default;

void ModelWriter::set_prefix(std::string_view prefix) { state_->prefix = prefix; }

ModelWriter::Name ModelWriter::fresh(std::string_view hint) {
  while (true) {
    Name name = fmt::format("{}/{}_{}", state_->prefix, hint, state_->names_made++);
    if (!state_->reserved.contains(name)) return name;
  }
}

ModelWriter::Name ModelWriter::op(std::string_view type, const std::vector<Name>& inputs,
                                  const std::vector<Attribute>& attributes) {
  onnx::NodeProto& node = *state_->graph().add_node();
  node.set_op_type(type);
  node.set_name(fresh(type));
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  node.add_output(node.name());
  for (const Attribute& attribute : attributes) {
    onnx::AttributeProto& proto = *node.add_attribute();
    proto.set_name(attribute.name);
    std::visit(Overloaded{[&](int64_t value) {
                            proto.set_type(onnx::AttributeProto::INT);
                            proto.set_i(value);
                          },
                          [&](const Shape& values) {
                            proto.set_type(onnx::AttributeProto::INTS);
                            proto.mutable_ints()->Assign(values.begin(), values.end());
                          }},
               attribute.value);
  }
  return node.name();
}

ModelWriter::Name ModelWriter::constant(DType type, const Shape& shape,
                                        std::span<const std::byte> bytes) {
  ensure(std::ssize(bytes) == element_count(shape) * byte_size(type), "a constant fills its shape");
  onnx::TensorProto& tensor = add_initializer(state_->graph(), fresh("constant"), type, shape);
  tensor.set_raw_data(bytes.data(), bytes.size());
  return tensor.name();
}

ModelWriter::Name ModelWriter::hidden_ints(const Shape& values) {
  const TensorInfo info{ints(values), DType::kInt64, {std::ssize(values)}};
  describe(*state_->graph().add_input(), info, true);
  return info.name;
}

ModelWriter::Name ModelWriter::external(const Shape& shape) {
  auto& tensor = add_initializer(state_->graph(), fresh("weights"), DType::kFloat32, shape);
  tensor.set_data_location(onnx::TensorProto::EXTERNAL);
  return tensor.name();
}

ModelWriter::Name ModelWriter::extra_input(const Shape& shape, DType type) {
  const TensorInfo info{.name = fresh("input"), .type = type, .shape = shape};
  describe(*state_->graph().add_input(), info, true);
  return info.name;
}

ModelWriter::Name ModelWriter::tap(const Name& x) {
  return state_->taps.emplace_back(fresh("tap"), x).name;
}

ModelWriter::Links ModelWriter::inline_model(std::string_view model_bytes, const Links& links) {
  onnx::ModelProto part;
  ensure(part.ParseFromString(model_bytes), "a part of the network is an ONNX model");
  import_definitions(state_->model, part);
  onnx::GraphProto& graph = *part.mutable_graph();

  Links names{{"", ""}};  // An optional input that is left out has no name.
  for (const auto& input : graph.input()) {
    if (const auto link = links.find(input.name()); link != links.end()) names.insert(*link);
  }
  const auto rename = [&](std::string& name) {
    if (!names.contains(name)) names[name] = fresh(name);
    name = names[name];
  };
  Links outputs;
  for (const auto& output : graph.output()) rename(outputs[output.name()] = output.name());
  rename_tensors(graph, rename);

  onnx::GraphProto& whole = state_->graph();
  for (auto& node : *graph.mutable_node()) *whole.add_node() = std::move(node);
  for (auto& tensor : *graph.mutable_initializer()) *whole.add_initializer() = std::move(tensor);
  whole.mutable_sparse_initializer()->MergeFrom(graph.sparse_initializer());
  return outputs;
}

std::string ModelWriter::finish(const Links& links) {
  onnx::GraphProto& graph = state_->graph();
  for (const TensorInfo& output : state_->outputs) {
    const auto link = links.find(output.name);
    ensure(link != links.end(), "some step makes each output");
    describe(*graph.add_output(), output, !output.shape.empty());
    if (link->second == output.name) continue;  // It is an input as well.
    op("Identity", {link->second});
    graph.mutable_node()->rbegin()->set_output(0, output.name);
  }
  if (!state_->taps.empty()) {
    // An output that nothing reads could come first, and every tensor would wait for its tap.
    for (const TensorInfo& output : state_->outputs) tap(output.name);
    add_taps(state_->model, state_->taps);
  }
  if (state_->model.ByteSizeLong() > size_t{std::numeric_limits<int32_t>::max()}) {
    throw Error(graph.name(), "as one ONNX file it would pass Protobuf's limit of 2 GiB",
                "split the model into smaller ones");
  }
  return state_->model.SerializeAsString();
}

ModelLinks model_links(std::string_view model_bytes) {
  onnx::ModelProto model;
  ensure(model.ParseFromString(model_bytes), "a part of the network is an ONNX model");
  ModelLinks links;
  for (const auto& input : model.graph().input()) links.inputs.push_back(input.name());
  for (const auto& output : model.graph().output()) links.outputs.push_back(output.name());
  return links;
}

}  // namespace cimc::inline frontend
