// Any nodes that make one tensor from another, element by element, are one step of an epilogue:
// HardSwish as one node or four, SiLU, GELU in any spelling.

#include <fmt/format.h>
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/STLExtras.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <set>

#include "frontend/lower/fusion.h"
#include "frontend/lower/operators.h"
#include "frontend/source/onnx_io.h"

namespace cimc::inline frontend::importer {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr size_t kMaxStretch = std::numeric_limits<uint64_t>::digits;  // A node is a bit in a set.

/// Whether the node works element by element, and its constants are scalars.
bool is_elementwise(const SourceGraph& source, const Node& node) {
  const Operator* op = find_operator(node);
  const bool suits =
      node.is("Identity") || (op && (op->lower == lower_pointwise ||
                                     op->lower == lower_arithmetic || op->lower == lower_prelu));
  return suits && std::ranges::all_of(node.reads(), [&](TensorId id) {
           return !source.is_constant(id) ||
                  (is_plain(source[id].type) && element_count(*source[id].shape) == 1);
         });
}

llvm::SmallVector<TensorId> variables(const SourceGraph& source, const Node& node) {
  llvm::SmallVector<TensorId> ids = node.reads();
  llvm::erase_if(ids, [&](TensorId id) { return source.is_constant(id); });
  return ids;
}

/// The nodes from `start` on that depend on `input` alone, each with the set of those that it
/// needs.
struct Candidates {
  std::vector<NodeId> nodes;
  std::vector<uint64_t> needs;
};

Candidates find_candidates(const Lowering& l, NodeId start, TensorId input) {
  Candidates found;
  llvm::DenseMap<TensorId, uint64_t> needs{{input, 0}};
  // A tensor may have thousands of readers, and each of them starts a search.
  const auto& readers = l.source[input].readers;
  const std::span later(std::ranges::lower_bound(readers, start), readers.end());
  std::set<NodeId> waiting(std::from_range, later | std::views::take(kMaxStretch));
  while (!waiting.empty() && found.nodes.size() < kMaxStretch) {
    const NodeId id = waiting.extract(waiting.begin()).value();
    const Node& node = l.source.nodes[id];
    const auto reads = variables(l.source, node);
    if ((l.settled[id] && id != start) || !is_elementwise(l.source, node) ||
        !std::ranges::all_of(reads, [&](TensorId read) { return needs.contains(read); })) {
      continue;
    }
    uint64_t needed = uint64_t{1} << found.nodes.size();
    for (const TensorId read : reads) needed |= needs[read];
    needs[node.outputs[0]] = needed;
    found.nodes.push_back(id);
    found.needs.push_back(needed);
    waiting.insert_range(l.source[node.outputs[0]].readers);
  }
  return found;
}

/// The longest stretch from `start` whose inner tensors nothing else needs.
Stretch find_stretch(const Lowering& l, NodeId start, TensorId input) {
  const Candidates found = find_candidates(l, start, input);
  for (const uint64_t members : std::views::reverse(found.needs)) {
    Stretch stretch{.input = input};
    for (size_t i = 0; i < found.nodes.size(); ++i) {
      if ((members >> i & 1) != 0) stretch.nodes.push_back(found.nodes[i]);
    }
    stretch.output = l.source.nodes[stretch.nodes.back()].outputs[0];
    const auto stays_inside = [&](NodeId id) {
      const SourceTensor& tensor = l.source[l.source.nodes[id].outputs[0]];
      return !tensor.output && std::ranges::all_of(tensor.readers, [&](NodeId reader) {
        return std::ranges::binary_search(stretch.nodes, reader);
      });
    };
    if (stretch.nodes.front() == start && is_float(l.source[stretch.output].type) &&
        std::all_of(stretch.nodes.begin(), stretch.nodes.end() - 1, stays_inside)) {
      return stretch;
    }
  }
  refuse("its result is not a real number");
}

/// clamp(leaky(x * gain + shift)), which an epilogue computes without a table.
struct Ramp {
  float gain = 1, shift = 0;
  std::optional<float> slope;
  float low = -kInfinity, high = kInfinity;
};

std::optional<Ramp> as_ramp(const SourceGraph& source, const Node& node) {
  if (variables(source, node).size() != 1) return std::nullopt;
  if (node.is("Relu")) return Ramp{.low = 0};
  if (node.is("Neg")) return Ramp{.gain = -1};
  if (node.is("LeakyRelu")) return Ramp{.slope = node.real("alpha", 0.01F)};
  if (node.is("HardSigmoid")) {
    return Ramp{node.real("alpha", 0.2F), node.real("beta", 0.5F), {}, 0, 1};
  }
  const bool leads = !source.is_constant(node.inputs[0]);
  const auto scalar = [&](size_t input, float otherwise) {
    return node.input(input) == kAbsent ? otherwise : source.floats(node.inputs[input])[0];
  };
  if (node.is("Clip") && leads) {
    // Exporters write "no bound" as the largest float.
    const auto bound = [](float v) { return std::abs(v) < 1e38F ? v : v * kInfinity; };
    return Ramp{.low = bound(scalar(1, -kInfinity)), .high = bound(scalar(2, kInfinity))};
  }
  if (node.inputs.size() != 2 || node.is("Clip")) return std::nullopt;
  const float c = scalar(leads ? 1 : 0, 0);
  if (!std::isfinite(c)) refuse("its constant is not finite");
  if (node.is("Add") || node.is("Sum")) return Ramp{.shift = c};
  if (node.is("Sub")) return leads ? Ramp{.shift = -c} : Ramp{.gain = -1, .shift = c};
  if (node.is("Mul")) return Ramp{.gain = c};
  if (node.is("Div") && leads && c == 0) refuse("it divides by zero");
  if (node.is("Div") && leads) return Ramp{.gain = 1 / c};
  if (node.is("PRelu") && leads) return Ramp{.slope = c};
  if (node.is("Max")) return Ramp{.low = c};
  if (node.is("Min")) return Ramp{.high = c};
  return std::nullopt;
}

/// A ramp has a slope or an affine step but never both, and a clamp fits wherever those do.
bool append_ramp(PendingLayer& layer, const Ramp& ramp, size_t channels) {
  if (ramp.slope) return append_slope(layer, std::vector(channels, *ramp.slope));
  return layer.function.empty() &&
         append_affine(layer, std::vector(channels, ramp.gain),
                       std::vector(channels, ramp.shift)) &&
         append_clamp(layer, ramp.low, ramp.high);
}

}  // namespace

bool is_pointwise(const SourceGraph& source, const Node& node) {
  return is_elementwise(source, node) && llvm::all_equal(variables(source, node));
}

void lower_pointwise(Lowering& l, const Node& node) {
  if (!is_pointwise(l.source, node)) refuse("it needs its other inputs to be constant scalars");
  const NodeId start = l.source[node.outputs[0]].producer;
  const TensorId input = variables(l.source, node).front();
  Stretch stretch = find_stretch(l, start, input);
  size_t reads = 0;
  for (const NodeId id : stretch.nodes)
    reads += std::ranges::count(l.source.nodes[id].inputs, input);
  const std::optional<Ramp> ramp = reads == 1 ? as_ramp(l.source, node) : std::nullopt;
  if (ramp) stretch = {{start}, input, node.outputs[0]};

  View view = l.view(input, reads);
  if (!l.builder.open_cover(view)) view = l.tidy_view(input, reads);
  for (const NodeId id : stretch.nodes | std::views::drop(1))
    l.builder.origin.op += "+" + l.source.nodes[id].op;
  view = l.builder.edit(view, [&](PendingLayer& layer, std::span<const int32_t> places) {
    if (!ramp || !append_ramp(layer, *ramp, places.size())) layer.function.push_back(stretch);
    return true;
  });
  for (const NodeId id : stretch.nodes) l.settled[id] = true;
  l.define(stretch.output, std::move(view));
}

std::string write_function(const SourceGraph& source, std::span<const Stretch> stretches) {
  SourceGraph function{.path = source.path, .opsets = source.opsets};
  TensorId last = function.named("x");
  function[last].type = DType::kFloat32;
  for (const Stretch& stretch : stretches) {
    llvm::DenseMap<TensorId, TensorId> ours{{stretch.input, last}, {kAbsent, kAbsent}};
    for (const NodeId id : stretch.nodes) {
      Node& node = function.nodes.emplace_back(source.nodes[id]);
      for (TensorId& input : node.inputs) {
        if (!ours.contains(input)) {
          Tensor scalar = source.value(input);
          if (scalar.type != DType::kBool) scalar = cast(scalar, DType::kFloat32);
          scalar.shape.clear();
          ours[input] = function.add_constant("c", scalar);
        }
        input = ours[input];
      }
      const bool is_last = &stretch == &stretches.back() && id == stretch.nodes.back();
      last = ours[node.outputs[0]] = function.add_tensor(is_last ? "y" : "t");
      node.outputs = {last};
      node.name = function[last].name;
    }
  }
  function[last].type = DType::kFloat32;
  return write_model(function, function.nodes, {&last, 1});
}

}  // namespace cimc::inline frontend::importer
