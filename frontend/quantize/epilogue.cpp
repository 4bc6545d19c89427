#include "frontend/quantize/epilogue.h"

#include <algorithm>
#include <cmath>
#include <ranges>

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

void set_operand(Epilogue& epilogue, const Graph& graph, const Layer& layer,
                 const std::vector<float>& steps) {
  const Tail& tail = layer.tail;
  const bool is_factor = tail.combine == Combine::kMul || tail.combine == Combine::kDiv;
  epilogue.combine = tail.combine;
  for (const auto [value, channel] : channel_sources(layer.operand)) {
    const auto c = std::ssize(epilogue.operand_zero);
    const auto& [scale, zero, origin] = graph.values[value].quantization;
    const float step = is_factor ? 1 : steps[c];
    epilogue.operand_zero.push_back(static_cast<uint8_t>(zero));
    epilogue.operand_scale.push_back(scale[channel] * entry(tail.operand_gain, c, 1) / step);
    epilogue.operand_shift.push_back(entry(tail.operand_shift, c, 0) / step);
  }
  if (tail.combine == Combine::kDiv) avoid_zero_divisors(epilogue);
  drop_if_all(epilogue.operand_shift, 0);
}

/// Sets the steps up to the slope, so that they give the real result over `steps`.
void set_linear_steps(Epilogue& epilogue, const Graph& graph, const Layer& layer, SumFormat sums,
                      const std::vector<float>& steps) {
  epilogue.bias = std::move(sums.bias);
  epilogue.scale = over(std::move(sums.unit), steps);
  epilogue.shift = over(std::move(sums.shift), steps);
  if (layer.tail.combine != Combine::kNone) set_operand(epilogue, graph, layer, steps);
  epilogue.slope = layer.tail.slope;

  // A factor after the shift could magnify it.
  const bool additive = epilogue.combine != Combine::kMul && epilogue.combine != Combine::kDiv;
  const auto negligible = [](float shift) { return std::abs(shift) < kNegligibleShift; };
  if (additive && std::ranges::all_of(epilogue.shift, negligible)) epilogue.shift.clear();
  drop_if_all(epilogue.shift, 0);
  drop_if_all(epilogue.scale, 1);
}

void set_clamp(Epilogue& epilogue, const Tail& tail, const std::vector<float>& scales) {
  const int32_t top = (1 << (8 * epilogue.bytes)) - 1;
  const Span codes{static_cast<float>(-epilogue.zero), static_cast<float>(top - epilogue.zero)};
  bool needed = false;
  for (const float scale : scales) {
    const Span bounds = codes.clamp({tail.low / scale, tail.high / scale});
    needed |= std::rint(bounds.low) != codes.low || std::rint(bounds.high) != codes.high;
    epilogue.low.push_back(bounds.low);
    epilogue.high.push_back(bounds.high);
  }
  if (!needed) epilogue.low = epilogue.high = {};  // Saturation does the same.
}

void set_table(Epilogue& epilogue, LookupTable table, const std::vector<float>& scales) {
  epilogue.table = std::move(table.entries);
  epilogue.table_zero = table.zero;
  const Span bounds = Span{}.widened(std::ranges::max(scales) * (UINT16_MAX + 1));
  const bool uniform = is_uniform(scales);
  for (float& value : epilogue.table) value = bounds.clamp(value) / (uniform ? scales[0] : 1);
  if (!uniform) epilogue.table_scale = over(std::vector(scales.size(), 1.0F), scales);
}

/// A function of one 8-bit tensor has an exact table, with the input's code as its index.
std::optional<LookupTable> table_by_code(const Graph& graph, const Layer& layer,
                                         const SumFormat& sums, const Curve& curve) {
  const std::vector<int32_t> zeros = channel_zeros(graph, layer.input);
  if (!std::holds_alternative<Map>(layer.op) || layer.tail.combine != Combine::kNone ||
      !layer.tail.slope.empty() || !is_uniform(zeros) || !is_uniform(sums.unit) ||
      !is_uniform(sums.shift)) {
    return std::nullopt;
  }
  std::vector<float> points;
  for (int32_t code = 0; code <= UINT8_MAX; ++code) {
    points.push_back(static_cast<float>(code - zeros[0]) * sums.unit[0] + sums.shift[0]);
  }
  return LookupTable{.entries = curve.at(points), .zero = zeros[0]};
}

}  // namespace

Epilogue quantize_tail(const Graph& graph, const Layer& layer, SumFormat sums, const Curve* curve) {
  const Value& output = graph.values[layer.output];
  const std::vector<float>& scales = output.quantization.scale;
  Epilogue epilogue{.zero = output.quantization.zero, .bytes = output.bytes};
  if (curve == nullptr) {
    for (const auto [c, origin] : std::views::enumerate(output.quantization.origin)) {
      sums.shift[c] += origin * scales[c];
    }
    set_linear_steps(epilogue, graph, layer, std::move(sums), scales);
    set_clamp(epilogue, layer.tail, scales);
  } else if (std::optional<LookupTable> exact = table_by_code(graph, layer, sums, *curve)) {
    set_table(epilogue, std::move(*exact), scales);
  } else {
    LookupTable table = curve->tabulate(output);  // It includes the clamp.
    set_linear_steps(epilogue, graph, layer, std::move(sums),
                     std::vector(scales.size(), table.step));
    set_table(epilogue, std::move(table), scales);
  }
  return epilogue;
}

}  // namespace cimc::inline frontend
