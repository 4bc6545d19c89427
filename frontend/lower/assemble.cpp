#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SetVector.h>

#include <algorithm>
#include <limits>
#include <ranges>

#include "frontend/lower/operators.h"
#include "frontend/lower/partition.h"
#include "frontend/source/onnx_io.h"
#include "frontend/source/runtime_spelling.h"

namespace cimc::inline frontend::importer {
namespace {

constexpr int32_t kNever = std::numeric_limits<int32_t>::max();

std::vector<ValueId> values_read(const PendingLayer& layer) {
  llvm::SetVector<ValueId> read;
  for (const Channel& channel : llvm::concat<const Channel>(layer.input, layer.operand)) {
    read.insert(channel.value);
  }
  return {read.begin(), read.end()};
}

/// The values that the outputs need, each after those that it reads.
///
/// Depth first, so each branch is finished before the next begins and tensors live briefly. The
/// longest branch goes first, which leaves a shortcut's layer next to its reader.
std::vector<ValueId> order_values(const GraphBuilder& builder) {
  std::vector<std::vector<ValueId>> reads(builder.values.size());
  std::vector<ValueId> outputs;
  for (const auto [id, value] : std::views::enumerate(builder.values)) {
    if (value.layer != kAbsent) reads[id] = values_read(builder.layers[value.layer]);
    if (!value.outputs.empty()) outputs.push_back(static_cast<ValueId>(id));
  }
  const auto depth_first = [&] {
    std::vector<ValueId> order;
    std::vector<bool> seen(reads.size());
    for (const ValueId output : outputs) {
      std::vector<std::pair<ValueId, size_t>> path;  // Each value, and how many reads it has done.
      if (!seen[output]) path.emplace_back(output, 0);
      while (!path.empty()) {
        auto& [id, done] = path.back();
        seen[id] = true;
        if (done == reads[id].size()) {
          order.push_back(id);
          path.pop_back();
        } else if (const ValueId next = reads[id][done++]; !seen[next]) {
          path.emplace_back(next, 0);
        }
      }
    }
    return order;
  };
  std::vector<int64_t> depth(reads.size());
  const auto depth_of = [&](ValueId id) { return depth[id]; };
  for (const ValueId id : depth_first()) {
    std::ranges::stable_sort(reads[id], std::greater{}, depth_of);
    depth[id] = reads[id].empty() ? 0 : depth[reads[id].front()] + 1;
  }
  std::ranges::stable_sort(outputs, {}, depth_of);
  return depth_first();
}

/// Makes the Graphs of all stages. A value that a later Graph reads travels as a named tensor.
class GraphCutter {
 public:
  explicit GraphCutter(Lowering& l) : l_(l), order_(order_values(l.builder)) {
    for (const ValueId id : order_) {
      if (values_[id].layer == kAbsent) continue;
      for (const ValueId read : values_read(l.builder.layers[values_[id].layer])) {
        if (values_[read].layer != kAbsent && values_[read].stage != values_[id].stage) carry(read);
      }
    }
  }

  std::map<int32_t, FloatGraph> cut() && {
    for (const ValueId id : order_) {
      if (values_[id].layer != kAbsent) add_layer(id);
    }
    return std::move(graphs_);
  }

 private:
  void carry(ValueId id) {
    PendingValue& value = values_[id];
    if (!value.outputs.empty()) return;
    const Extent& e = value.value.extent;
    const TensorInfo tensor{l_.source[l_.source.add_tensor(value.value.name + "/carried")].name,
                            DType::kFloat32,
                            {e.images, e.rows, e.cols, e.channels}};
    value.outputs.push_back(make_edge(tensor, default_layout(tensor.shape, 3)));
  }

  /// The value's number in the Graph of that stage, where it is added if it is new.
  ValueId local(ValueId id, int32_t stage) {
    FloatGraph& graph = graphs_[stage];
    const auto [entry, added] = local_ids_.try_emplace({id, stage}, graph.values.size());
    if (!added) return entry->second;
    const PendingValue& pending = values_[id];
    FloatValue& value = graph.values.emplace_back(pending.value);
    if (!value.source) value.source_channels.clear();
    if (const std::optional<Coding> coding = pending.coding()) {
      value.given = {std::vector(value.extent.channels, coding->scale), coding->zero};
    }
    const auto add_port = [&](std::vector<Port>& ports, const Edge& edge) {
      ports.push_back({entry->second, edge});
      ports.back().edge.quantization = value.given;
    };
    if (pending.input) {
      add_port(graph.inputs, *pending.input);
    } else if (pending.layer != kAbsent && pending.stage != stage) {
      add_port(graph.inputs, pending.outputs.front());
    } else {
      for (const Edge& edge : pending.outputs) add_port(graph.outputs, edge);
    }
    return entry->second;
  }

  void add_layer(ValueId output) {
    const int32_t stage = values_[output].stage;
    PendingLayer& pending = l_.builder.layers[values_[output].layer];
    FloatLayer layer = std::move(pending.layer);
    layer.input.parts = to_parts(pending.input);
    if (!pending.operand.empty()) {
      const Extent& extent = values_[output].value.extent;
      layer.operand = {to_parts(pending.operand), extent.rows, extent.cols};
    }
    for (Part& part : llvm::concat<Part>(layer.input.parts, layer.operand.parts)) {
      part.value = local(part.value, stage);
    }
    layer.output = local(output, stage);
    if (!pending.function.empty())
      layer.epilogue.function = write_function(l_.source, pending.function);
    graphs_[stage].layers.push_back(std::move(layer));
  }

  Lowering& l_;
  std::deque<PendingValue>& values_ = l_.builder.values;
  std::vector<ValueId> order_;
  std::map<int32_t, FloatGraph> graphs_;
  llvm::DenseMap<std::pair<ValueId, int32_t>, ValueId> local_ids_;
};

/// Makes the host steps of all stages.
std::map<int32_t, HostStep> cut_host_steps(Lowering& l,
                                           const std::map<int32_t, FloatGraph>& graphs) {
  SourceGraph& source = l.source;
  std::vector<int32_t> first_need(source.tensors.size(), kNever);
  std::vector<bool> leaves_step(source.tensors.size());
  for (const TensorId id : source.outputs) leaves_step[id] = true;
  for (const auto& [stage, graph] : graphs) {
    for (const Port& port : graph.inputs) {
      const TensorId id = source.named(port.edge.tensor.name);
      first_need[id] = std::min(first_need[id], stage);
      leaves_step[id] = true;
    }
  }

  // Each node waits for the last step that can have it, so loose ends need no step of their own.
  int32_t last = 0;
  for (const HostNode& host : l.host_nodes) last = std::max(last, host.stage);
  std::vector<int32_t> last_read(source.tensors.size());
  for (HostNode& host : std::views::reverse(l.host_nodes)) {
    host.stage = last;
    for (const TensorId id : host.node.writes()) host.stage = std::min(host.stage, first_need[id]);
    for (const TensorId id : host.node.reads()) {
      first_need[id] = std::min(first_need[id], host.stage);
      last_read[id] = std::max(last_read[id], host.stage);
    }
  }

  std::map<int32_t, HostStep> steps;
  std::map<int32_t, std::pair<std::vector<Node>, std::vector<TensorId>>> contents;
  for (const HostNode& host : l.host_nodes) {
    steps[host.stage].ops.push_back({host.node.name, host.node.op, host.reason});
    auto& [nodes, outputs] = contents[host.stage];
    nodes.push_back(host.node);
    for (const TensorId id : host.node.writes()) {
      if (leaves_step[id] || last_read[id] > host.stage) outputs.push_back(id);
    }
  }
  for (const auto& [stage, content] : contents) {
    steps[stage].work = count_work(source, content.first);
    steps[stage].model =
        write_model(source, spell_for_runtime(source, content.first), content.second);
  }
  return steps;
}

}  // namespace

FloatNetwork assemble(Lowering& l) {
  const SourceGraph& source = l.source;
  FloatNetwork network{.name = source.name, .opset = source.opsets.at("")};
  for (const TensorId id : source.inputs) network.inputs.push_back(source[id].info());
  for (const TensorId id : source.outputs) network.outputs.push_back(source[id].info());

  std::map<int32_t, FloatGraph> graphs = GraphCutter(l).cut();
  auto graph = graphs.begin();
  for (auto& [stage, step] : cut_host_steps(l, graphs)) {
    for (; graph != graphs.end() && graph->first < stage; ++graph) {
      network.steps.emplace_back(std::move(graph->second));
    }
    network.host_macs += step.work.macs;
    network.steps.emplace_back(std::move(step));
  }
  for (; graph != graphs.end(); ++graph) network.steps.emplace_back(std::move(graph->second));
  return network;
}

}  // namespace cimc::inline frontend::importer
