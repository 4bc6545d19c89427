#include "frontend/quantize/epilogue.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "frontend/quantize/bounds.h"
#include "frontend/quantize/channels.h"

namespace cimc::inline frontend {
namespace {

/// What an integer bias leaves over is dropped while it is below this share of a step.
constexpr float kNegligibleShift = 1.0F / 32;

std::vector<float> over(std::vector<float> numbers, const std::vector<float>& steps) {
  for (size_t c = 0; c < numbers.size(); ++c) numbers[c] /= steps[c];
  return numbers;
}

void drop_if_all(std::vector<float>& numbers, float neutral) {
  if (all_are(numbers, neutral)) numbers.clear();
}

/// Moves a divisor a little where one of its codes would make it zero: 0 / 0 has no code.
void avoid_zero_divisors(Epilogue& epilogue) {
  for (size_t c = 0; c < epilogue.operand_scale.size(); ++c) {
    const float scale = epilogue.operand_scale[c];
    float& shift = epilogue.operand_shift[c];
    if (shift + std::rint(-shift / scale) * scale == 0) shift += scale / 64;
  }
}

void set_operand(Epilogue& epilogue, const Graph& graph, const FloatLayer& layer,
                 const std::vector<float>& steps) {
  const FloatEpilogue& real = layer.epilogue;
  const bool is_factor = real.combine == Combine::kMul || real.combine == Combine::kDiv;
  epilogue.combine = real.combine;
  for (const auto [value, channel] : channel_sources(layer.operand)) {
    const auto c = std::ssize(epilogue.operand_zero);
    const Quantization& codes = graph.values[value].quantization;
    const float step = is_factor ? 1 : steps[c], gain = entry(real.operand_gain, c, 1);
    double shift = entry(real.operand_shift, c, 0) + gain * codes.offset_of(channel);
    // A minimum or a maximum compares with a first operand that has lost the output's offset.
    if (!is_factor && real.combine != Combine::kAdd) shift += output_shift(graph, layer, c);
    epilogue.operand_zero.push_back(static_cast<uint8_t>(codes.zero_of(channel)));
    epilogue.operand_scale.push_back(codes.scale[channel] * gain / step);
    epilogue.operand_shift.push_back(static_cast<float>(shift) / step);
  }
  if (real.combine == Combine::kDiv) avoid_zero_divisors(epilogue);
  drop_if_all(epilogue.operand_shift, 0);
}

/// Sets the steps up to the slope, so that they give the real result over `steps`.
void set_linear_steps(Epilogue& epilogue, const Graph& graph, const FloatLayer& layer,
                      SumFormat sums, const std::vector<float>& steps) {
  epilogue.bias = std::move(sums.bias);
  epilogue.scale = over(std::move(sums.unit), steps);
  epilogue.shift = over(std::move(sums.shift), steps);
  if (layer.epilogue.combine != Combine::kNone) set_operand(epilogue, graph, layer, steps);
  epilogue.slope = layer.epilogue.slope;

  // A factor after the shift could magnify it.
  const bool additive = epilogue.combine != Combine::kMul && epilogue.combine != Combine::kDiv;
  const auto negligible = [](float shift) { return std::abs(shift) < kNegligibleShift; };
  if (additive && std::ranges::all_of(epilogue.shift, negligible)) epilogue.shift.clear();
  drop_if_all(epilogue.shift, 0);
  drop_if_all(epilogue.scale, 1);
}

void set_clamp(Epilogue& epilogue, const FloatEpilogue& real, const Quantization& output) {
  const int32_t top = largest_code(epilogue.bytes);
  const Span codes{static_cast<float>(-epilogue.zero), static_cast<float>(top - epilogue.zero)};
  bool needed = false;
  for (const auto [c, scale] : std::views::enumerate(output.scale)) {
    const Span steps{real.low / scale, real.high / scale};
    const Span bounds = codes.clamp(steps.shifted(entry(output.origin, c, 0)));
    needed |= std::rint(bounds.low) != codes.low || std::rint(bounds.high) != codes.high;
    epilogue.low.push_back(bounds.low);
    epilogue.high.push_back(bounds.high);
  }
  if (!needed) epilogue.low = epilogue.high = {};  // Saturation does the same.
}

void set_table(Epilogue& epilogue, LookupTable table, const Quantization& output) {
  const std::vector<float>& scales = output.scale;
  epilogue.table = std::move(table.entries);
  epilogue.table_zero = table.zero;
  const Span bounds = Span{}.widened(std::ranges::max(scales) * (UINT16_MAX + 1));
  const bool uniform = is_uniform(scales);
  const float shift = entry(output.origin, 0, 0) * scales[0];
  for (float& value : epilogue.table)
    value = bounds.clamp(value + shift) / (uniform ? scales[0] : 1);
  if (!uniform) epilogue.table_scale = over(std::vector(scales.size(), 1.0F), scales);
}

/// A function of one 8-bit tensor has an exact table, with the input's code as its index.
std::optional<LookupTable> table_by_code(const Graph& graph, const FloatLayer& layer,
                                         const SumFormat& sums, const LutBuilder& lut) {
  const std::vector<int32_t> zeros = channel_zeros(graph, layer.input);
  if (!std::holds_alternative<Map>(layer.op) || layer.epilogue.combine != Combine::kNone ||
      !layer.epilogue.slope.empty() || !is_uniform(zeros) || !is_uniform(sums.unit) ||
      !is_uniform(sums.shift)) {
    return std::nullopt;
  }
  std::vector<float> points;
  for (int32_t code = 0; code <= UINT8_MAX; ++code) {
    points.push_back(static_cast<float>(code - zeros[0]) * sums.unit[0] + sums.shift[0]);
  }
  return LookupTable{.entries = lut.at(points), .zero = zeros[0]};
}

}  // namespace

SumFormat unweighted_sums(const Graph& graph, const FloatLayer& layer) {
  const int64_t channels = graph.values[layer.output].extent.channels;
  SumFormat format{.unit = channel_scales(graph, layer.input)};
  format.unit.resize(channels, format.unit[0]);
  std::vector<double> offsets = channel_offsets(graph, layer.input);
  offsets.resize(channels);
  const float taps = amplification(layer.op);
  for (int64_t c = 0; c < channels; ++c) {
    const float gain = entry(layer.epilogue.gain, c, 1);
    format.unit[c] *= gain;
    format.shift.push_back(static_cast<float>(entry(layer.epilogue.shift, c, 0) +
                                              offsets[c] * taps * gain +
                                              output_shift(graph, layer, c)));
  }
  return format;
}

Epilogue quantize_epilogue(const Graph& graph, const FloatLayer& layer, SumFormat sums,
                           const LutBuilder* lut) {
  const Value& output = graph.values[layer.output];
  const std::vector<float>& scales = output.quantization.scale;
  Epilogue epilogue{.zero = output.quantization.zero, .bytes = output.bytes};
  if (lut == nullptr) {
    set_linear_steps(epilogue, graph, layer, std::move(sums), scales);
    set_clamp(epilogue, layer.epilogue, output.quantization);
  } else if (std::optional<LookupTable> exact = table_by_code(graph, layer, sums, *lut)) {
    set_table(epilogue, std::move(*exact), output.quantization);
  } else {
    LookupTable table = lut->tabulate(output);  // It includes the clamp.
    set_linear_steps(epilogue, graph, layer, std::move(sums),
                     std::vector(scales.size(), table.step));
    set_table(epilogue, std::move(table), output.quantization);
  }
  return epilogue;
}

}  // namespace cimc::inline frontend
