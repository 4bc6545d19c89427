#include "backend/mapping/conv_shape.h"

#include <map>

namespace cimc::inline backend {
namespace {

ConvAxis conv_axis(Window window, int64_t inputs, int64_t outputs) {
  if (window.kernel > 1) return {window, inputs, outputs};
  if (window.pad_before != 0) return {{1, window.stride, 1, window.pad_before}, inputs, outputs};
  return {{}, ceil_div(inputs, window.stride), outputs, window.stride};
}

/// How many outputs have how many taps that are not padding.
std::map<int64_t, int64_t> real_taps(const ConvAxis& axis) {
  std::map<int64_t, int64_t> outputs;
  for (int64_t o = 0; o < axis.outputs; ++o) {
    const int64_t first = footprint({o, o + 1}, axis.window).begin;
    int64_t taps = 0;
    for (int64_t k = 0; k < axis.window.kernel; ++k) {
      taps += Range{0, axis.inputs}.contains(first + k * axis.window.dilation) ? 1 : 0;
    }
    ++outputs[taps];
  }
  return outputs;
}

}  // namespace

ConvShape ConvShape::with_outputs(int64_t channels) const {
  ConvShape part = *this;
  if (groups == 1) part.out_channels = channels;
  if (groups > 1) part.groups = channels / out_channels;
  return part;
}

std::array<int64_t, 16> ConvShape::key() const {
  return {y.window.kernel, y.window.stride, y.window.dilation, y.inputs,  y.outputs,
          x.window.kernel, x.window.stride, x.window.dilation, x.inputs,  x.outputs,
          groups,          in_channels,     out_channels,      bias_rows, operand_bytes,
          output_bytes};
}

ConvShape conv_shape(const Graph& graph, const Layer& layer, const Target& target) {
  const auto& conv = std::get<Conv>(layer.op);
  const Value& out = graph.values[layer.output];
  const Extent operand = operand_extent(graph, layer);
  return {.y = conv_axis(conv.y, layer.input.rows, out.extent.rows),
          .x = conv_axis(conv.x, layer.input.cols, out.extent.cols),
          .groups = conv.groups,
          .in_channels = layer.input.channels() / conv.groups,
          .out_channels = out.extent.channels / conv.groups,
          .bias_rows = layer.epilogue.bias.empty() ? 0 : target.array.bias_rows,
          .operand_bytes = operand.channels > 0 ? 1 : 0,
          .output_bytes = out.bytes};
}

Extent operand_extent(const Graph& graph, const Layer& layer) {
  Extent extent{.channels = layer.operand.channels()};
  for (const Part& part : layer.operand.parts) {
    extent.rows = std::max(extent.rows, graph.values[part.value].extent.rows);
    extent.cols = std::max(extent.cols, graph.values[part.value].extent.cols);
  }
  return extent;
}

int64_t least_activations(const ConvShape& shape, const Target& target) {
  int64_t column_reads = 0;
  for (const auto& [taps_y, rows] : real_taps(shape.y)) {
    for (const auto& [taps_x, cols] : real_taps(shape.x)) {
      column_reads +=
          rows * cols * ceil_div(taps_y * taps_x * shape.in_channels, target.array.block_rows);
    }
  }
  return ceil_div(column_reads * shape.groups * shape.out_channels, target.array.block_cols);
}

}  // namespace cimc::inline backend
