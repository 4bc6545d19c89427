#include "backend/mapping/conv_shape.h"

#include <map>
#include <numeric>

namespace cimc::inline backend {
namespace {

/// How many outputs have how many taps that are not padding.
std::map<int64_t, int64_t> real_taps(const ConvAxis& axis) {
  const ConvAxis whole(axis.source, axis.inputs, axis.outputs, false);
  std::map<int64_t, int64_t> outputs;
  for (int64_t o = 0; o < axis.outputs; ++o) ++outputs[whole.halo({o, 1}, 0).inputs.count];
  return outputs;
}

std::vector<ConvAxis> axis_variants(const ConvAxis& axis) {
  if (axis.phases == 1) return {axis};
  return {axis, {axis.source, axis.inputs, axis.outputs, true}};
}

}  // namespace

ConvAxis::ConvAxis(Window source, int64_t inputs, int64_t outputs, bool by_tap)
    : source(source), inputs(inputs), outputs(outputs) {
  if (by_tap || source.kernel == 1) {
    step = source.stride;
    taps = source.kernel;
    return;
  }
  const int64_t common = std::gcd(source.stride, source.dilation);
  window = {source.kernel, source.stride / common};
  step = source.dilation;
  phases = source.dilation / common;
}

ConvAxis::Halo ConvAxis::halo(Strided block, int64_t tap) const {
  const int64_t first = block.first * source.stride - source.pad_before + tap * source.dilation;
  const int64_t begin = first < 0 ? ceil_div(-first, step) : 0;
  const int64_t end = std::min((block.count - 1) * window.stride + window.kernel,
                               first < inputs ? ceil_div(inputs - first, step) : 0);
  if (end <= begin) return {};
  return {{first + begin * step, end - begin, step}, begin};
}

double ConvAxis::real_share() const {
  if (taps == 1) return 1;
  int64_t real = 0;
  for (int64_t tap = 0; tap < taps; ++tap) real += halo({0, outputs}, tap).inputs.count;
  return static_cast<double>(real) / static_cast<double>(taps * outputs);
}

ConvShape ConvShape::with_outputs(int64_t channels) const {
  ConvShape part = *this;
  if (groups == 1) part.out_channels = channels;
  if (groups > 1) part.groups = channels / out_channels;
  return part;
}

std::vector<ConvShape> ConvShape::variants() const {
  std::vector<ConvShape> all;
  for (const ConvAxis& rows : axis_variants(y)) {
    for (const ConvAxis& cols : axis_variants(x)) {
      ConvShape& shape = all.emplace_back(*this);
      shape.y = rows;
      shape.x = cols;
    }
  }
  return all;
}

ConvShape::Key ConvShape::key() const {
  const Window &a = y.source, &b = x.source;
  return {a.kernel, a.stride,    a.dilation,   a.pad_before, y.inputs,      y.outputs,
          b.kernel, b.stride,    b.dilation,   b.pad_before, x.inputs,      x.outputs,
          groups,   in_channels, out_channels, bias_rows,    operand_bytes, output_bytes};
}

ConvShape conv_shape(const Graph& graph, const Layer& layer, const Target& target) {
  const auto& conv = std::get<Conv>(layer.op);
  const Value& out = graph.values[layer.output];
  return {.y = {conv.y, layer.input.rows, out.extent.rows, false},
          .x = {conv.x, layer.input.cols, out.extent.cols, false},
          .groups = conv.groups,
          .in_channels = layer.input.channels() / conv.groups,
          .out_channels = out.extent.channels / conv.groups,
          .bias_rows = layer.epilogue.bias.empty() ? 0 : target.array.bias_rows,
          .operand_bytes = layer.operand.parts.empty() ? 0 : 1,
          .output_bytes = out.bytes};
}

int64_t least_activations(const ConvShape& shape, const Target& target) {
  const std::map<int64_t, int64_t> across = real_taps(shape.x);
  int64_t column_reads = 0;
  for (const auto& [taps_y, rows] : real_taps(shape.y)) {
    for (const auto& [taps_x, cols] : across) {
      column_reads +=
          rows * cols * ceil_div(taps_y * taps_x * shape.in_channels, target.array.block_rows);
    }
  }
  return ceil_div(column_reads * shape.channels(), target.array.block_cols);
}

}  // namespace cimc::inline backend
