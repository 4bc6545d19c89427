// What libonnx's converter gets wrong, or gives up on.

#include <fmt/format.h>
#include <llvm/ADT/StringSet.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <ranges>

#include "frontend/source/proto.h"

namespace cimc::inline frontend::importer {
namespace {

constexpr std::string_view kHiddenDomain = "cimc.hidden";
constexpr std::string_view kTrueOperator = "cimc_operator";

auto find_attribute(onnx::NodeProto& node, std::string_view name) {
  return std::ranges::find_if(*node.mutable_attribute(), [&](auto& a) { return a.name() == name; });
}

void set_text(onnx::NodeProto& node, std::string_view name, std::string_view text) {
  const auto found = find_attribute(node, name);
  auto& attribute = found == node.mutable_attribute()->end() ? *node.add_attribute() : *found;
  attribute.set_name(name);
  attribute.set_type(onnx::AttributeProto::STRING);
  attribute.set_s(text);
}

/// Before opset 11, Resize and Upsample place pixels asymmetrically. A nearest Resize rounds down
/// on the axes that grow and up on those that shrink, which takes two nodes in later opsets.
class ResizeRepair {
 public:
  ResizeRepair(onnx::GraphProto& graph, bool may_shrink) : may_shrink_(may_shrink) {
    for_each_node(*graph.mutable_node(), [&](onnx::NodeProto& node) {
      names_.insert_range(node.input());
      names_.insert_range(node.output());
    });
    for (const onnx::TensorProto& tensor : graph.initializer()) stored_[tensor.name()] = &tensor;
  }

  void repair(Nodes& nodes) {
    Nodes old;
    old.Swap(&nodes);
    for (onnx::NodeProto& node : old) {
      for (auto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) repair(*attribute.mutable_g()->mutable_node());
      }
      if (node.op_type() == "Resize" && node.domain().empty()) repair(node, nodes);
      nodes.Add(std::move(node));
    }
  }

 private:
  void repair(onnx::NodeProto& resize, Nodes& before) {
    set_text(resize, "coordinate_transformation_mode", "asymmetric");
    set_text(resize, "nearest_mode", "floor");
    if (!may_shrink_) return;
    const std::span<const float> scales = stored_floats(resize.input(2));
    const auto [least, most] =
        scales.empty() ? std::ranges::minmax({0.0F, 2.0F}) : std::ranges::minmax(scales);
    const auto mode = find_attribute(resize, "mode");
    const bool is_nearest = mode == resize.mutable_attribute()->end() || mode->s() == "nearest";
    if (least >= 1 || (!is_nearest && scales.empty())) return;
    if (most <= 1 || !is_nearest) return set_text(resize, "nearest_mode", "ceil");

    onnx::NodeProto& one = add(before, resize, "Constant", {});
    onnx::AttributeProto& value = *one.add_attribute();
    value.set_name("value_float");
    value.set_type(onnx::AttributeProto::FLOAT);
    value.set_f(1);
    const std::string down = add(before, resize, "Min", {resize.input(2), one.output(0)}).output(0);
    const std::string up = add(before, resize, "Max", {resize.input(2), one.output(0)}).output(0);
    onnx::NodeProto& shrink = add(before, resize, "Resize", {resize.input(0), "", down});
    *shrink.mutable_attribute() = resize.attribute();
    set_text(shrink, "nearest_mode", "ceil");
    resize.set_input(0, shrink.output(0));
    resize.set_input(2, up);
  }

  std::span<const float> stored_floats(const std::string& name) const {
    const onnx::TensorProto* tensor = stored_.lookup(name);
    if (tensor == nullptr || tensor->data_type() != onnx::TensorProto::FLOAT) return {};
    const std::string& bytes = tensor->raw_data();
    return {reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float)};
  }

  onnx::NodeProto& add(Nodes& nodes, const onnx::NodeProto& beside, std::string_view op,
                       std::initializer_list<std::string> inputs) {
    std::string name = fmt::format("{}/{}", beside.output(0), op);
    while (!names_.insert(name).second) name += '_';
    onnx::NodeProto& node = *nodes.Add();
    node.set_op_type(op);
    node.mutable_input()->Add(inputs.begin(), inputs.end());
    node.add_output(name);
    return node;
  }

  bool may_shrink_;
  llvm::StringSet<> names_;
  llvm::StringMap<const onnx::TensorProto*> stored_;
};

/// At opset 8 all tensors of a Scan had a batch axis, which the converter just forgets. A second
/// Scan around it steps through the batch.
void restore_batch_axis(onnx::NodeProto& scan) {
  onnx::NodeProto inner = scan;
  inner.clear_name();
  scan.clear_attribute();
  onnx::AttributeProto& count = *scan.add_attribute();
  count.set_name("num_scan_inputs");
  count.set_type(onnx::AttributeProto::INT);
  count.set_i(scan.input_size());
  onnx::AttributeProto& body = *scan.add_attribute();
  body.set_name("body");
  body.set_type(onnx::AttributeProto::GRAPH);
  onnx::GraphProto& graph = *body.mutable_g();
  graph.set_name("batch");
  for (int i = 0; i < inner.input_size(); ++i) {
    inner.set_input(i, fmt::format("{}/sample_input_{}", scan.output(0), i));
    graph.add_input()->set_name(inner.input(i));
  }
  for (int i = 0; i < inner.output_size(); ++i) {
    inner.set_output(i, fmt::format("{}/sample_output_{}", scan.output(0), i));
    graph.add_output()->set_name(inner.output(i));
  }
  *graph.add_node() = std::move(inner);
}

}  // namespace

void disguise_for_converter(onnx::GraphProto& graph, int64_t opset) {
  for_each_node(*graph.mutable_node(), [&](onnx::NodeProto& node) {
    if (!node.domain().empty()) return;
    if (node.op_type() == "Hardmax" && opset < 13) {
      // It flattened its input as Softmax did, and only that is converted.
      set_text(node, kTrueOperator, node.op_type());
      node.set_op_type("Softmax");
    } else if (!onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(opset), "")) {
      node.set_domain(kHiddenDomain);  // An experimental operator, or one of ONNX Runtime's.
    }
  });
}

void repair_conversion(onnx::GraphProto& graph, int64_t old_opset) {
  for_each_node(*graph.mutable_node(), [](onnx::NodeProto& node) {
    if (node.domain() == kHiddenDomain) node.clear_domain();
    const auto disguise = find_attribute(node, kTrueOperator);
    if (disguise == node.mutable_attribute()->end()) return;
    node.set_op_type(disguise->s());
    node.mutable_attribute()->erase(disguise);
  });
  std::vector<onnx::NodeProto*> old_scans;
  for_each_node(*graph.mutable_node(), [&](onnx::NodeProto& node) {
    if (old_opset == 8 && node.op_type() == "Scan" && node.domain().empty())
      old_scans.push_back(&node);
  });
  // The inner ones first, since an outer one is then moved.
  for (onnx::NodeProto* scan : std::views::reverse(old_scans)) restore_batch_axis(*scan);
  if (old_opset < 11) ResizeRepair(graph, old_opset == 10).repair(*graph.mutable_node());
}

}  // namespace cimc::inline frontend::importer
