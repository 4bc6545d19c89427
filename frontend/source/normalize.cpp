#include <fmt/format.h>
#include <onnx/checker.h>
#include <onnx/defs/schema.h>
#include <onnx/inliner/inliner.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <queue>

#include "frontend/source/proto.h"
#include "support/error.h"

namespace cimc::inline frontend::importer {
namespace {

constexpr std::string_view kExportAgain = "export the model again";

std::string where_node(const std::string& where, const onnx::NodeProto& node) {
  const bool by_output = node.name().empty() && node.output_size() > 0;
  return fmt::format("{}: node '{}' ({})", where, by_output ? node.output(0) : node.name(),
                     node.op_type());
}

/// Counts nodes as if functions were inlined, since a few nested calls can stand for billions.
class NodeCounter {
 public:
  NodeCounter(const onnx::ModelProto& model, const std::string& where) : where_(where) {
    for (const auto& f : model.functions()) {
      bodies_[{f.domain(), f.name(), f.overload()}].nodes = &f.node();
    }
  }

  int64_t count(const Nodes& nodes, int depth) {
    if (depth > kMaxNesting) {
      throw Error(where_, fmt::format("subgraphs or functions nest over {} deep", kMaxNesting),
                  "export the model without recursive or deeply nested functions");
    }
    int64_t total = 0;
    for (const onnx::NodeProto& node : nodes) {
      const auto body = bodies_.find({node.domain(), node.op_type(), node.overload()});
      if (body != bodies_.end() && !body->second.count) {
        body->second.count = count(*body->second.nodes, depth + 1);
      }
      total += body == bodies_.end() ? 1 : std::max<int64_t>(*body->second.count, 1);
      for_each_subgraph(node, [&](const auto& graph) { total += count(graph.node(), depth + 1); });
      if (total > kMaxNodes) {
        throw Error(where_, fmt::format("it is over the limit of {} nodes", kMaxNodes),
                    "compile a part of the model");
      }
    }
    return total;
  }

 private:
  struct Body {
    const Nodes* nodes = nullptr;
    std::optional<int64_t> count;
  };
  const std::string& where_;
  std::map<std::tuple<std::string, std::string, std::string>, Body> bodies_;
};

/// The node that makes each tensor, or kAbsent for inputs and initializers.
llvm::StringMap<int> find_producers(const onnx::GraphProto& graph, const std::string& where) {
  llvm::StringMap<int> producers;
  for (const auto& input : graph.input()) producers[input.name()] = kAbsent;
  for (const auto& tensor : graph.initializer()) producers[tensor.name()] = kAbsent;
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& name : graph.node(i).output()) {
      if (name.empty() || producers.try_emplace(name, i).second) continue;
      throw Error(where_node(where, graph.node(i)),
                  fmt::format("its output '{}' is defined twice", name), kExportAgain);
    }
  }
  for (const auto& output : graph.output()) {
    if (!output.name().empty() && producers.contains(output.name())) continue;
    throw Error(where, fmt::format("nothing makes the output '{}'", output.name()), kExportAgain);
  }
  return producers;
}

/// ONNX asks for sorted nodes, but runtimes do not, so edited models often lack the order.
void sort_nodes(onnx::GraphProto& graph, const std::string& where) {
  const llvm::StringMap<int> producers = find_producers(graph, where);
  std::vector<std::vector<int>> readers(graph.node_size());
  std::vector<int> waiting(graph.node_size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < graph.node_size(); ++i) {
    std::vector<std::string> names = captured_names(graph.node(i));
    names.append_range(graph.node(i).input());
    for (const std::string& name : names) {
      if (name.empty()) continue;
      const auto found = producers.find(name);
      if (found == producers.end()) {
        throw Error(where_node(where, graph.node(i)),
                    fmt::format("nothing makes its input '{}'", name), kExportAgain);
      }
      if (found->second == kAbsent) continue;
      readers[found->second].push_back(i);
      ++waiting[i];
    }
    if (waiting[i] == 0) ready.push(i);
  }
  Nodes sorted;
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    sorted.Add(std::move(*graph.mutable_node(next)));
    for (const int reader : readers[next]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (int i = 0; i < graph.node_size(); ++i) {
    if (waiting[i] == 0) continue;
    throw Error(where_node(where, graph.node(i)), "it depends on a cycle of nodes", kExportAgain);
  }
  graph.mutable_node()->Swap(&sorted);
}

/// Operators that ONNX does not define are left to ONNX Runtime, which has some of its own.
void check_nodes(const onnx::ModelProto& model, const std::string& where) {
  std::unordered_map<std::string, int> opsets;
  for (const auto& opset : model.opset_import()) {
    opsets[opset.domain()] = static_cast<int>(opset.version());
  }
  onnx::checker::CheckerContext context;
  context.set_ir_version(static_cast<int>(model.ir_version()));
  context.set_opset_imports(opsets);
  for (const onnx::NodeProto& node : model.graph().node()) {
    const auto opset = opsets.find(node.domain());
    if (opset != opsets.end()) {
      const auto* schema =
          onnx::OpSchemaRegistry::Schema(node.op_type(), opset->second, node.domain());
      // Its first version was withdrawn, after exporters had begun to write it.
      if (schema == nullptr || (schema->Deprecated() && node.op_type() == "GroupNormalization"))
        continue;
    }
    onnx::checker::LexicalScopeContext scope;
    for (const std::string& name : captured_names(node)) scope.add(name);
    try {
      onnx::checker::check_node(node, context, scope);
    } catch (const std::exception& error) {
      throw Error(where_node(where, node), first_line(error.what()), kExportAgain);
    }
  }
}

/// Gives the standard domain its short name, and one entry among the opsets.
void tidy_domains(onnx::ModelProto& model) {
  std::map<std::string, int64_t> opsets;
  for (const auto& opset : model.opset_import()) {
    opsets[opset.domain() == "ai.onnx" ? "" : opset.domain()] = opset.version();
  }
  opsets.try_emplace("", standard_opset(model));
  model.clear_opset_import();
  for (const auto& [domain, version] : opsets) {
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  for_each_node(*model.mutable_graph()->mutable_node(), [](onnx::NodeProto& node) {
    if (node.domain() == "ai.onnx") node.clear_domain();
  });
}

void inline_functions(onnx::ModelProto& model, const std::string& where) {
  if (model.functions().empty()) return;
  try {
    onnx::shape_inference::InferShapes(model);  // Converting a function's opset needs its types.
    onnx::inliner::InlineLocalFunctions(model, /*convert_version=*/true);
  } catch (const std::exception& error) {
    throw Error(where,
                fmt::format("its functions cannot be inlined ({})", first_line(error.what())),
                kExportAgain);
  }
}

}  // namespace

void for_each_node(Nodes& nodes, llvm::function_ref<void(onnx::NodeProto&)> visit) {
  for (onnx::NodeProto& node : nodes) {
    visit(node);
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) for_each_node(*attribute.mutable_g()->mutable_node(), visit);
    }
  }
}

void normalize(onnx::ModelProto& model, const std::string& where) {
  NodeCounter(model, where).count(model.graph().node(), 0);
  tidy_domains(model);
  sort_nodes(*model.mutable_graph(), where);
  inline_functions(model, where);
  check_nodes(model, where);
}

}  // namespace cimc::inline frontend::importer
