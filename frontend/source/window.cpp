#include "frontend/source/window.h"

#include <fmt/format.h>

#include <algorithm>

namespace cimc::inline frontend::importer {
namespace {

void spread_padding(SlidingAxis& axis, int64_t total, bool more_after) {
  total = std::max<int64_t>(total, 0);
  axis.window.pad_before = more_after ? total / 2 : total - total / 2;
  axis.pad_after = total - axis.window.pad_before;
}

void size_forward(SlidingAxis& axis, std::string_view auto_pad, bool ceil_mode) {
  const Window& window = axis.window;
  if (auto_pad.starts_with("SAME")) {
    axis.output = ceil_div(axis.input, window.stride);
    const int64_t needed = (axis.output - 1) * window.stride + window.span() - axis.input;
    spread_padding(axis, needed, auto_pad == "SAME_UPPER");
    return;
  }
  const int64_t room = axis.input + window.pad_before + axis.pad_after - window.span();
  axis.output = (room + window.stride + (ceil_mode ? window.stride - 1 : 0)) / window.stride;
  // Runtimes drop a last window that starts in the padding. ONNX's inference did not always.
  if (ceil_mode && (axis.output - 1) * window.stride >= axis.input + window.pad_before) {
    --axis.output;
  }
}

/// `wanted` is the size that the node asks for, or zero.
void size_transposed(SlidingAxis& axis, std::string_view auto_pad, int64_t extra, int64_t wanted) {
  const int64_t full = (axis.input - 1) * axis.window.stride + axis.window.span() + extra;
  if (wanted > 0 || auto_pad.starts_with("SAME")) {
    const int64_t target = wanted > 0 ? wanted : axis.input * axis.window.stride;
    spread_padding(axis, full - target, auto_pad == "SAME_UPPER");
  }
  axis.output = wanted > 0 ? wanted : full - axis.window.pad_before - axis.pad_after;
}

}  // namespace

bool slides(const Node& node) {
  return node.is("Conv") || node.is("ConvTranspose") || node.is("MaxPool") ||
         node.is("AveragePool") || node.is("LpPool");
}

std::vector<SlidingAxis> sliding_axes(const SourceGraph& graph, const Node& node) {
  const Shape& input = *graph[node.inputs[0]].shape;
  const bool has_weights = node.input(1) != kAbsent;
  if (input.size() < 3 || (has_weights && graph[node.inputs[1]].shape->size() != input.size())) {
    graph.reject(node, fmt::format("its input of shape {} has the wrong rank", to_string(input)));
  }
  const size_t rank = input.size() - 2;
  const auto list = [&](std::string_view key, size_t count, int64_t least) {
    Shape values = node.integers(key, Shape(count, least));
    if (key == "output_shape" && values.size() == count + 2)
      values = {&values[2], &values[2] + count};
    const auto valid = [&](int64_t value) { return least <= value && value <= kMaxElements; };
    if (values.size() == count && std::ranges::all_of(values, valid)) return values;
    graph.reject(node, fmt::format("its '{}' do not suit an input of rank {}", key, input.size()));
  };
  Shape kernel = list("kernel_shape", rank, 1);
  if (has_weights) std::copy_n(graph[node.inputs[1]].shape->begin() + 2, rank, kernel.begin());
  const std::string auto_pad = node.text("auto_pad", "NOTSET");
  const Shape strides = list("strides", rank, 1), dilations = list("dilations", rank, 1);
  const Shape pads = auto_pad == "VALID" ? Shape(2 * rank) : list("pads", 2 * rank, 0);

  std::vector<SlidingAxis> axes;
  for (size_t i = 0; i < rank; ++i) {
    SlidingAxis axis{{kernel[i], strides[i], dilations[i], pads[i]}, pads[rank + i], input[i + 2]};
    if (node.is("ConvTranspose")) {
      size_transposed(axis, auto_pad, list("output_padding", rank, 0)[i],
                      list("output_shape", rank, 0)[i]);
    } else {
      size_forward(axis, auto_pad, node.integer("ceil_mode", 0) != 0);
    }
    if (axis.output < 1) {
      graph.reject(node, fmt::format("its input of shape {} is too small for its kernel {}",
                                     to_string(input), to_string(kernel)));
    }
    axes.push_back(axis);
  }
  return axes;
}

std::vector<int32_t> count_taps(const SlidingAxis& axis, bool with_padding) {
  const Window& window = axis.window;
  const Range inside =
      with_padding ? Range{-window.pad_before, axis.input + axis.pad_after} : Range{0, axis.input};
  std::vector<int32_t> counts;
  for (int64_t o = 0; o < axis.output; ++o) {
    const int64_t first = o * window.stride - window.pad_before;
    const auto taps_before = [&](int64_t place) {
      return std::min(ceil_div(std::max<int64_t>(place - first, 0), window.dilation),
                      window.kernel);
    };
    counts.push_back(static_cast<int32_t>(taps_before(inside.end) - taps_before(inside.begin)));
  }
  return counts;
}

void resolve_windows(const SourceGraph& graph, Node& node) {
  const bool is_other_conv =
      node.op == "QLinearConv" || node.op == "ConvInteger" || node.op == "FusedConv";
  if (is_other_conv && node.integer("channels_last", 0) == 0) {
    const TensorId weights = node.input(node.op == "QLinearConv" ? 3 : 1);
    if (node.input(0) == kAbsent || weights == kAbsent) return;
    Node conv{node.name, "Conv", "", {node.inputs[0], weights}, {}, node.attributes};
    resolve_windows(graph, conv);
    node.attributes = std::move(conv.attributes);
  }
  const auto is_fixed = [&](TensorId id) { return graph[id].has_fixed_shape(); };
  if (!slides(node) || !std::ranges::all_of(node.reads(), is_fixed)) return;
  Shape pads, outputs;
  for (const SlidingAxis& axis : sliding_axes(graph, node)) {
    pads.insert(pads.begin() + std::ssize(outputs), axis.window.pad_before);
    pads.push_back(axis.pad_after);
    outputs.push_back(axis.output);
  }
  if (node.attributes.contains("output_shape")) {
    node.attributes["output_shape"] = outputs;
  } else if (const std::string auto_pad = node.text("auto_pad", "NOTSET"); auto_pad != "NOTSET") {
    if (auto_pad != "VALID") node.attributes.erase("ceil_mode");
    node.attributes.erase("auto_pad");
    node.attributes["pads"] = pads;
  }
}

}  // namespace cimc::inline frontend::importer
