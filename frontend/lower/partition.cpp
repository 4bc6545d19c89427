// Trials without weights show which nodes the accelerator refuses. The light nodes that only lead
// to those then join them on the host, where that saves a crossing or a rounding. The real lowering
// comes once a trial changes nothing, so no node is ever refused after it has begun to change a
// layer.

#include "frontend/lower/partition.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <ranges>

#include "frontend/lower/cheaper_side.h"
#include "frontend/lower/host_requests.h"
#include "frontend/lower/operators.h"
#include "support/error.h"
#include "support/onnx/session.h"

namespace cimc::inline frontend::importer {
namespace {

/// Tables of taps and of channels grow with an axis.
constexpr int64_t kMaxAxis = int64_t{1} << 22;

struct Placement {
  std::string reason;         // Why the node is on the host; empty if it is not.
  bool rounds = false;        // It took a layer or a quantized constant of its own.
  bool joins_unlike = false;  // It is a Concat of tensors whose ranges may be far apart.
  bool host_bound = false;    // Its results reach nothing but host nodes, by way of light ones.
};
using Placements = std::vector<Placement>;

void check_tensors(const SourceGraph& source, const Node& node, const Operator& op) {
  for (const TensorId id : llvm::concat<const TensorId>(node.inputs, node.outputs)) {
    if (id == kAbsent || source.is_constant(id)) continue;
    const SourceTensor& tensor = source[id];
    if (!tensor.has_fixed_shape()) refuse("its shapes depend on the data");
    if (element_count(*tensor.shape) == 0) refuse("one of its tensors is empty");
    if (op.role != Role::kEdge &&
        std::ranges::any_of(*tensor.shape, [](int64_t size) { return size > kMaxAxis; })) {
      refuse(fmt::format("one of its axes is longer than {}", kMaxAxis));
    }
  }
  for (const TensorId id : node.reads()) {
    const DType type = source[id].type;
    if (source.is_constant(id) || is_float(type) || (op.takes_codes && is_byte(type))) continue;
    refuse(fmt::format("it reads {} data", is_plain(type) ? to_string(type) : "unusual"));
  }
}

/// Whether a light node is better off in a host step that makes one of its inputs.
bool follows_host(const Lowering& l, const Node& node, bool host_bound) {
  std::optional<int32_t> latest;
  int32_t ready = 0;
  for (const TensorId id : node.reads()) {
    latest = std::max(latest, l.host_stage(id));
    ready = std::max(ready, l.ready_for_host(id));
  }
  return latest && (host_bound || (*latest >= ready && !is_cheaper_on_accelerator(l, node)));
}

/// Rectified tensors share a zero point and are alike in kind. Of others we know nothing.
bool joins_unlike(Lowering& l, const Node& node) {
  if (!node.is("Concat")) return false;
  const View view = l.view(node.outputs[0]);
  const std::vector<Part> parts = to_parts(view.channels);
  const auto is_rectified = [&](const Part& part) {
    const int32_t layer = l.builder.values[part.value].layer;
    return layer != kAbsent && l.builder.layers[layer].function.empty() &&
           l.builder.layers[layer].layer.epilogue.low == 0 &&
           l.builder.layers[layer].layer.epilogue.high > 1;
  };
  return !view.coding && !llvm::all_equal(parts | std::views::transform(&Part::value)) &&
         !std::ranges::all_of(parts, is_rectified);
}

void lower_node(Lowering& l, const Node& node, Placement& placement) {
  const Operator* op = find_operator(node);
  if (!op) refuse("the accelerator has no such operator");
  check_tensors(l.source, node, *op);
  if (std::ranges::all_of(node.reads(), [&](TensorId id) { return l.source.is_constant(id); })) {
    refuse("its result is a constant");
  }
  const bool may_follow = op->role != Role::kAnchor && op->role != Role::kEdge;
  if (may_follow && follows_host(l, node, placement.host_bound)) {
    refuse("it follows a host operator, where it stays in float and saves a crossing");
  }
  const size_t values = l.builder.values.size();
  l.builder.origin = {node.name, node.op};
  op->lower(l, node);
  placement.rounds = std::any_of(l.builder.values.begin() + values, l.builder.values.end(),
                                 [](const PendingValue& value) { return !value.input; });
  placement.joins_unlike = joins_unlike(l, node);
}

/// A layer has its own copy of its weights by now.
void release_weights(SourceGraph& source, const Node& node) {
  if (count_macs(source, node) == 0) return;
  for (const TensorId id : node.reads()) {
    if (source.is_constant(id) && source[id].readers.size() == 1)
      source[id].constant->bytes.reset();
  }
}

void lower_all(Lowering& l, Placements& placements) {
  for (const auto [id, placement] : std::views::enumerate(placements)) {
    l.settled[id] = !placement.reason.empty();
  }
  for (auto [id, placement] : std::views::enumerate(placements)) {
    const Node& node = l.source.nodes[id];
    try {
      if (!l.settled[id]) lower_node(l, node, placement);
    } catch (Refusal& refusal) {
      placement.reason = std::move(refusal.reason);
    }
    if (!placement.reason.empty()) {
      l.run_on_host(node, placement.reason);
    } else if (l.with_weights) {
      release_weights(l.source, node);
    }
  }
  for (const TensorId id : l.source.outputs) l.bring_to_host(id);
}

/// Moves to the host the light nodes that would only add a rounding on their way there.
void keep_last_nodes_in_float(const SourceGraph& source, Placements& placements) {
  std::vector<bool> ends(source.nodes.size());  // No layer that must be one comes after it.
  for (NodeId id = std::ssize(source.nodes) - 1; id >= 0; --id) {
    const Node& node = source.nodes[id];
    Placement& placement = placements[id];
    if (!placement.reason.empty()) {
      ends[id] = placement.host_bound = true;
      continue;
    }
    const Role role = find_operator(node)->role;
    ends[id] = placement.host_bound = role != Role::kAnchor && role != Role::kReduction;
    for (const TensorId output : node.writes()) {
      if (source[output].output) placement.host_bound = false;
      for (const NodeId reader : source[output].readers) {
        ends[id] = ends[id] && ends[reader];
        placement.host_bound = placement.host_bound && placements[reader].host_bound;
      }
    }
    if (placement.host_bound && role != Role::kEdge &&
        (placement.rounds || role == Role::kSelection)) {
      placement.reason = "only host operators need its result, so it stays in float";
    } else if (ends[id] && placement.joins_unlike) {
      placement.reason = "it joins outputs of unlike ranges, which one 8-bit tensor would blur";
      placement.host_bound = true;
    }
  }
}

}  // namespace

FloatNetwork partition(SourceGraph& source, const ImportOptions& options) {
  Placements placements;
  for (std::string& reason : host_requests(source, options))
    placements.push_back({std::move(reason)});
  const auto count_accelerated = [&] {
    return std::ranges::count(placements, "", &Placement::reason);
  };
  for (int64_t before = -1; !options.strict && before != count_accelerated();) {
    before = count_accelerated();
    Lowering trial(source, /*with_weights=*/false);
    lower_all(trial, placements);
    keep_last_nodes_in_float(source, placements);
  }
  Lowering lowering(source, /*with_weights=*/!options.timing_only);
  lower_all(lowering, placements);
  for (const HostNode& host : lowering.host_nodes) {
    if (!options.strict || host.reason == kAskedForByUser) continue;
    throw Error(source.where(host.node), fmt::format("it would run on the host: {}", host.reason),
                "drop --strict, or use the operators that 'cimc ops' lists");
  }
  FloatNetwork network = assemble(lowering);
  network.timing_only = options.timing_only;
  for (const auto& step : network.steps) {
    // ONNX Runtime lacks some operators for some types, which must not wait for the first run.
    const auto* host = std::get_if<HostStep>(&step);
    if (host && !options.timing_only) Session(host->model, {.where = source.path});
  }
  return network;
}

}  // namespace cimc::inline frontend::importer
