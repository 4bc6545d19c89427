#include "frontend/quantize/bounds.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/quantize/channels.h"
#include "support/overloaded.h"

namespace cimc::inline frontend {
namespace {

/// Trained layers' largest sums are about this many times the root sum of squares of their largest
/// products.
constexpr double kEstimateMargin = 1.5;

Span operator+(Span a, Span b) { return {a.low + b.low, a.high + b.high}; }

Span operator*(Span a, Span b) {
  const auto times = [](float x, float y) { return x == 0 || y == 0 ? 0 : x * y; };  // Not 0 * inf.
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

Span point(float x) { return {x, x}; }

Span combined(Combine how, Span v, Span r) {
  switch (how) {
    case Combine::kAdd:
      return v + r;
    case Combine::kMul:
      return v * r;
    case Combine::kDiv:
      return r.low > 0 || r.high < 0 ? v * Span{1 / r.high, 1 / r.low} : Span::all();
    case Combine::kMin:
      return {std::min(v.low, r.low), std::min(v.high, r.high)};
    case Combine::kMax:
      return {std::max(v.low, r.low), std::max(v.high, r.high)};
    case Combine::kNone:
      break;
  }
  return v;
}

Spans representable(const Graph& graph, const Operand& operand) {
  Spans spans;
  for (const auto [value, channel] : channel_sources(operand)) {
    const std::vector<float>& scale = graph.values[value].quantization.scale;
    const float zero = graph.values[value].quantization.origin_of(channel);
    spans.push_back({-zero * scale[channel], (UINT8_MAX - zero) * scale[channel]});
  }
  return spans;
}

Spans conv_sums(const FloatConv& conv, const Spans& inputs, int64_t outputs, ConvBound bound) {
  Spans sums(outputs, Span::all());
  if (bound == ConvBound::kNone) return sums;
  const int64_t taps = conv.y.kernel * conv.x.kernel;
  const int64_t length = std::ssize(conv.weights) / outputs;
  for (int64_t o = 0; o < outputs; ++o) {
    const int64_t first = o / (outputs / conv.groups) * (length / taps);
    double sum = 0;
    double squares = 0;
    for (int64_t k = 0; k < length; ++k) {
      const double product = conv.weights[o * length + k] * inputs[first + k / taps].magnitude();
      sum += std::abs(product);
      squares += product * product;
    }
    if (bound == ConvBound::kEstimate) sum = std::min(sum, kEstimateMargin * std::sqrt(squares));
    sums[o] = Span{}.widened(static_cast<float>(sum));
  }
  return sums;
}

float largest_total(const Taps& axis) {
  return static_cast<float>(std::ranges::max(tap_totals(axis)));
}

Spans sums(const Graph& graph, const FloatLayer& layer, ConvBound bound) {
  const int64_t outputs = graph.values[layer.output].extent.channels;
  const Spans inputs = representable(graph, layer.input);
  if (const auto* conv = std::get_if<FloatConv>(&layer.op)) {
    return conv_sums(*conv, inputs, outputs, bound);
  }
  const Span factor = point(amplification(layer.op));
  Spans result(outputs);
  for (size_t i = 0; i < inputs.size(); ++i) {  // A Resample's phases share an output.
    result[i % outputs] = hull(result[i % outputs], inputs[i] * factor);
  }
  return result;
}

bool picks_one(const Taps& axis) {
  const float unit = largest_total(axis);
  const auto all_or_nothing = [&](int32_t w) { return w == 0 || static_cast<float>(w) == unit; };
  return unit > 0 && axis.taps == 1 && std::ranges::all_of(axis.weight, all_or_nothing);
}

}  // namespace

std::vector<int32_t> tap_totals(const Taps& axis) {
  std::vector<int32_t> totals;
  for (auto tap = axis.weight.begin(); tap != axis.weight.end(); tap += axis.taps) {
    totals.push_back(std::accumulate(tap, tap + axis.taps, 0));
  }
  return totals;
}

float amplification(const FloatOp& op) {
  if (const auto* pool = std::get_if<Pool>(&op)) {
    if (pool->maximum || !pool->row_divisors.empty()) return 1;
    return static_cast<float>(pool->y.kernel * pool->x.kernel);
  }
  if (const auto* taps = std::get_if<Resample>(&op)) {
    return largest_total(taps->y) * largest_total(taps->x);
  }
  return 1;
}

Spans interval_bounds(const Graph& graph, const FloatLayer& layer, ConvBound bound) {
  const FloatEpilogue& epilogue = layer.epilogue;
  const Spans operand = representable(graph, layer.operand);
  Spans spans = sums(graph, layer, bound);
  for (int64_t c = 0; c < std::ssize(spans); ++c) {
    Span v = spans[c] * point(entry(epilogue.gain, c, 1)) + point(entry(epilogue.shift, c, 0));
    if (epilogue.combine != Combine::kNone) {
      const Span r = operand[c] * point(entry(epilogue.operand_gain, c, 1)) +
                     point(entry(epilogue.operand_shift, c, 0));
      v = combined(epilogue.combine, v, r);
    }
    if (!epilogue.slope.empty()) {
      v = hull(Span{0, Span::kInfinity}.clamp(v),
               Span{-Span::kInfinity, 0}.clamp(v) * point(epilogue.slope[c]));
    }
    spans[c] = Span{epilogue.low, epilogue.high}.clamp(v);
  }
  return spans;
}

bool only_scales_and_shifts(const FloatEpilogue& epilogue) {
  return epilogue.combine == Combine::kNone && epilogue.slope.empty() &&
         epilogue.function.empty() &&
         std::ranges::all_of(epilogue.gain, [](float gain) { return gain > 0; });
}

std::optional<std::vector<float>> selection_gain(const FloatGraph& graph, const FloatLayer& layer) {
  const FloatEpilogue& epilogue = layer.epilogue;
  const bool picks = std::visit(
      Overloaded{[](const FloatConv&) { return false; }, [](const Map&) { return true; },
                 [](const Pool& pool) { return pool.maximum; },
                 [](const Resample& taps) { return picks_one(taps.y) && picks_one(taps.x); }},
      layer.op);
  const auto on_any_grid = [](float bound) { return bound == 0 || std::isinf(bound); };
  if (!picks || !only_scales_and_shifts(epilogue) || !all_are(epilogue.shift, 0) ||
      !on_any_grid(epilogue.low) || !on_any_grid(epilogue.high)) {
    return std::nullopt;
  }
  std::vector<float> gain(graph.values[layer.output].extent.channels, amplification(layer.op));
  for (int64_t c = 0; c < std::ssize(gain); ++c) gain[c] *= entry(epilogue.gain, c, 1);
  return gain;
}

}  // namespace cimc::inline frontend
