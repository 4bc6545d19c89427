#include "frontend/lower/lossless.h"

#include <algorithm>
#include <ranges>

#include "frontend/lower/operators.h"

namespace cimc::inline frontend::importer {
namespace {

/// Half-precision models mask with this, and others with more.
constexpr float kMildestMask = -1e4;
/// A positive factor may be a change of units, unless it is as large as this.
constexpr float kLeastPositiveMask = 1e8;

bool is_any_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return node.domain.empty() && std::ranges::contains(ops, node.op);
}

bool handles_codes(const Node& node) {
  return is_any_of(node, {"QuantizeLinear", "DequantizeLinear"});
}

/// The tensors that the host could have exactly: no product has blurred them since the model's
/// inputs, or since they were last made whole.
std::vector<bool> find_exact(const SourceGraph& source) {
  std::vector<bool> exact(source.tensors.size(), true);
  for (const Node& node : source.nodes) {
    const bool keeps = count_macs(source, node) == 0 &&
                       std::ranges::all_of(node.reads(), [&](TensorId id) { return exact[id]; });
    for (const TensorId id : node.writes()) {
      const bool is_whole =
          !is_float(source[id].type) || is_any_of(node, {"Floor", "Ceil", "Round"});
      exact[id] = !handles_codes(node) && (keeps || is_whole);
    }
  }
  return exact;
}

void keep_whole_numbers(const SourceGraph& source, const std::vector<bool>& exact,
                        std::vector<std::string_view>& reasons) {
  std::vector<bool> counts(source.tensors.size());  // It is on its way to an integer.
  for (auto [node, reason] : std::views::zip(source.nodes, reasons) | std::views::reverse) {
    const bool makes_integers =
        is_any_of(node, {"Cast", "Equal"}) && !is_float(source[node.outputs[0]].type);
    const bool leads_there =
        std::ranges::any_of(node.writes(), [&](TensorId id) { return counts[id]; });
    if (!makes_integers && !leads_there) continue;
    for (const TensorId id : node.reads()) {
      if (exact[id] && is_float(source[id].type)) counts[id] = true;
    }
    const Operator* op = find_operator(node);
    if (leads_there && op != nullptr && op->role != Role::kEdge) {
      reason = "its numbers go on to an integer, so they stay exact";
    }
  }
}

/// Whether a constant turns what the node reads into a mask, or is one.
bool masks_with(const SourceGraph& source, const Node& node, TensorId constant) {
  if (!is_float(source[constant].type) || element_count(*source[constant].shape) == 0) return false;
  const Floats floats(source[constant]);
  const auto [least, most] = std::ranges::minmax(floats.span());
  if (node.is("Mul")) return least == most && (least <= kMildestMask || most >= kLeastPositiveMask);
  if (node.is("Where")) return least <= kMildestMask;
  return (node.is("Sub") ? -most : least) <= kMildestMask &&
         std::ranges::contains(floats.span(), 0.0F);
}

void keep_masks(const SourceGraph& source, const std::vector<bool>& exact,
                std::vector<std::string_view>& reasons) {
  std::vector<bool> masks(source.tensors.size());
  for (auto [node, reason] : std::views::zip(source.nodes, reasons)) {
    const bool adds = is_any_of(node, {"Add", "Sub", "Sum"});
    const bool reads_mask = std::ranges::any_of(node.reads(), [&](TensorId id) {
      if (!source.is_constant(id)) return bool{masks[id]};
      return (adds || is_any_of(node, {"Mul", "Where"})) && masks_with(source, node, id);
    });
    if (!reads_mask) continue;
    for (const TensorId id : node.writes()) masks[id] = exact[id] && is_float(source[id].type);
    if (adds && !exact[node.outputs[0]])
      reason = "it adds a mask, which no code holds beside scores";
  }
}

/// A Softmax in pieces. The sum of one pixel's exponentials may be a millionth of another's.
void keep_exponentials(const SourceGraph& source, std::vector<std::string_view>& reasons) {
  const auto is_read_by = [&](const Node& node, auto test) {
    return std::ranges::any_of(source[node.outputs[0]].readers,
                               [&](NodeId reader) { return test(source.nodes[reader]); });
  };
  const auto divides = [](const Node& node) {
    return is_any_of(node, {"Div", "Reciprocal", "Log"});
  };
  const auto sums_for_division = [&](const Node& node) {
    return is_any_of(node, {"ReduceSum", "ReduceMean"}) && is_read_by(node, divides);
  };
  for (auto [node, reason] : std::views::zip(source.nodes, reasons)) {
    if (node.is("Exp") && is_read_by(node, sums_for_division)) {
      reason = "its results are summed for a division, and span more than a code does";
    }
  }
}

}  // namespace

std::vector<std::string_view> reasons_to_stay_exact(const SourceGraph& source) {
  std::vector<std::string_view> reasons(source.nodes.size());
  const std::vector<bool> exact = find_exact(source);
  keep_whole_numbers(source, exact, reasons);
  keep_masks(source, exact, reasons);
  keep_exponentials(source, reasons);
  return reasons;
}

}  // namespace cimc::inline frontend::importer
