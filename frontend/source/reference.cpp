#include "frontend/source/reference.h"

#include <llvm/ADT/SetVector.h>

#include <ranges>

#include "frontend/source/onnx_io.h"
#include "frontend/source/runtime_spelling.h"
#include "frontend/source/simplify.h"
#include "support/onnx/session.h"

namespace cimc::inline frontend::importer {
namespace {

/// ONNX Runtime starts from the last node that nothing reads, and runs just what that needs. With
/// the taps in reverse order, each runs once its tensor is made, and the tensor can then be freed.
void add_taps(SourceGraph& graph, const llvm::SetVector<TensorId>& tapped) {
  graph.opsets[kTapDomain] = 1;
  std::vector<Node> taps;
  for (Node& node : graph.nodes) {
    node.name.clear();  // A tap's name must be its own.
    for (const TensorId id : node.writes()) {
      if (tapped.contains(id)) taps.push_back({graph[id].name, kTapOperator, kTapDomain, {id}});
    }
  }
  graph.nodes.append_range(std::views::reverse(taps));
}

}  // namespace

void undo_conversion(SourceGraph& graph) {
  if (graph.opset_as_written == 0) return;
  graph.nodes = std::move(graph.nodes_as_written);
  graph.opsets[""] = std::exchange(graph.opset_as_written, 0);
}

std::string write_reference(SourceGraph graph, const SourceGraph& shaped,
                            std::span<const std::string> taps) {
  const std::vector<TensorId> outputs = graph.outputs;
  llvm::SetVector<TensorId> tapped(llvm::from_range, outputs);
  for (const std::string& name : taps) tapped.insert(graph.by_name.at(name));
  graph.outputs.assign(tapped.begin(), tapped.end());
  graph.link();
  make_weights_unsigned(graph);
  graph.nodes = spell_with_shapes(graph, shaped);
  add_taps(graph, tapped);
  return write_model(graph, graph.nodes, outputs);
}

}  // namespace cimc::inline frontend::importer
