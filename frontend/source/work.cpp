#include "frontend/source/work.h"

#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <optional>
#include <ranges>

#include "frontend/source/onnx_io.h"
#include "frontend/source/simplify.h"
#include "frontend/source/window.h"
#include "support/error.h"

namespace cimc::inline frontend::importer {
namespace {

void add(HostWork& sum, const HostWork& part, double times = 1) {
  for (int64_t HostWork::* count : {&HostWork::macs, &HostWork::operations, &HostWork::bytes}) {
    sum.*count =
        to_count(static_cast<double>(sum.*count) + times * static_cast<double>(part.*count));
  }
  sum.lower_bound = sum.lower_bound || part.lower_bound;
}

double least_bytes(const SourceGraph& graph, TensorId id) {
  const SourceTensor& tensor = graph[id];
  if (tensor.constant && tensor.constant->bytes) return std::ssize(*tensor.constant->bytes);
  return least_elements(graph, id) * (is_plain(tensor.type) ? byte_size(tensor.type) : 1);
}

/// It reads no more of its first input than it writes.
bool picks(const Node& node) { return node.op.starts_with("Gather") || node.is("Slice"); }

bool only_moves(const Node& node) {
  return picks(node) || node.is_one_of({"Concat", "Split", "Transpose", "Pad", "Expand", "Tile",
                                        "DepthToSpace", "SpaceToDepth"});
}

/// Elementwise operations, counting a function such as exp as one.
double count_operations(const SourceGraph& graph, const Node& node, bool has_products) {
  // A maximum or mean, a difference, an exponential or square, a sum, and a division.
  constexpr double kPassesToNormalize = 5;
  if (only_moves(node)) return 0;
  const auto largest = [&](const auto& ids) {
    double most = 0;
    for (const TensorId id : ids) most = std::max(most, least_elements(graph, id));
    return most;
  };
  const double results = largest(node.writes());
  if (has_products) return results;
  if (slides(node)) return results * element_count(node.integers("kernel_shape"));
  const bool normalizes = node.op.ends_with("Softmax") ||
                          (node.op.ends_with("Normalization") && !node.is("BatchNormalization"));
  return std::max(results, largest(node.reads())) * (normalizes ? kPassesToNormalize : 1);
}

HostWork count_own_work(const SourceGraph& graph, const Node& node) {
  if (only_reshapes(node) || node.is_one_of({"Shape", "Size"})) return {};
  HostWork work{.macs = count_macs(graph, node)};
  work.operations = to_count(count_operations(graph, node, work.macs > 0));
  double bytes = 0;
  for (const TensorId id : llvm::concat<const TensorId>(node.inputs, node.outputs)) {
    if (id == kAbsent) continue;
    const bool is_picked_from = picks(node) && id == node.inputs[0];
    bytes +=
        std::min(least_bytes(graph, id), least_bytes(graph, is_picked_from ? node.outputs[0] : id));
    work.lower_bound = work.lower_bound || !graph[id].has_fixed_shape();
  }
  work.bytes = to_count(bytes);
  return work;
}

/// Gives a body's input the type of what it is fed, and its shape less the axis that is scanned.
void feed(SourceTensor& input, const SourceTensor& given, std::optional<int64_t> scanned_axis) {
  if (given.type == DType{}) return;
  input.type = given.type;
  if (!given.shape) return;
  input.shape = given.shape;
  if (!scanned_axis) return;
  const int64_t axis = wrap_axis(*scanned_axis, std::ssize(*input.shape));
  if (axis >= 0 && axis < std::ssize(*input.shape)) input.shape->erase(input.shape->begin() + axis);
}

/// The axis along which a Scan steps through this input, unless it is a state.
std::optional<int64_t> scanned_axis(const Node& node, int64_t input) {
  const int64_t index = input - std::ssize(node.inputs) + node.integer("num_scan_inputs", 0);
  if (index < 0) return std::nullopt;
  const Shape axes = node.integers("scan_input_axes");
  return index < std::ssize(axes) ? axes[index] : 0;
}

HostWork count_body(const SourceGraph& graph, const Node& node, std::string_view attribute) {
  SourceGraph body = read_subgraph(graph, node, attribute);
  for (const auto [i, input] : std::views::enumerate(body.inputs)) {
    const bool is_fed = node.is("Scan") || (node.is("Loop") && i >= 2);
    if (is_fed && node.input(i) != kAbsent) {
      feed(body[input], graph[node.inputs[i]], scanned_axis(node, i));
    }
  }
  HostWork work;
  try {
    simplify(body);
  } catch (const Error&) {
    work.lower_bound = true;  // A branch may not suit these shapes. It counts as far as it does.
  }
  add(work, count_work(body, body.nodes));
  return work;
}

/// How often a body runs, or at most if a condition can end a Loop.
std::optional<double> count_trips(const SourceGraph& graph, const Node& node) {
  if (node.is("If")) return 1;
  if (node.is("Loop") && graph.is_constant(node.input(0))) {
    // Exporters give a while loop the largest integer.
    const Shape trips = graph.integers(node.inputs[0]);
    if (trips.size() == 1 && trips[0] < kMaxElements) return std::max<int64_t>(trips[0], 0);
  }
  if (!node.is("Scan") || !graph[node.inputs.back()].shape) return std::nullopt;
  const Shape& shape = *graph[node.inputs.back()].shape;
  const int64_t rank = std::ssize(shape);
  const int64_t axis = wrap_axis(scanned_axis(node, std::ssize(node.inputs) - 1).value_or(0), rank);
  if (axis < 0 || axis >= rank || shape[axis] < 0) return std::nullopt;
  return shape[axis];
}

}  // namespace

double least_elements(const SourceGraph& graph, TensorId id) {
  if (id == kAbsent) return 0;
  double count = 1;
  for (const int64_t size : graph[id].shape.value_or(Shape{})) count *= size < 0 ? 1 : size;
  return count;
}

int64_t to_count(double count) { return static_cast<int64_t>(std::clamp(count, 0.0, 0x1p52)); }

HostWork count_work(const SourceGraph& graph, const Node& node) {
  if (!node.has_subgraph()) return count_own_work(graph, node);
  const std::optional<double> trips = count_trips(graph, node);
  HostWork work{.lower_bound = !trips};
  HostWork dearest;
  for (const std::string& name : node.subgraphs()) {
    const HostWork body = count_body(graph, node, name);
    if (std::pair(body.macs, body.bytes) >= std::pair(dearest.macs, dearest.bytes)) dearest = body;
  }
  add(work, dearest, trips.value_or(1));
  return work;
}

HostWork count_work(const SourceGraph& graph, std::span<const Node> nodes) {
  HostWork work;
  for (const Node& node : nodes) add(work, count_work(graph, node));
  return work;
}

}  // namespace cimc::inline frontend::importer
