#include "frontend/quantize/scales.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "frontend/quantize/channels.h"

namespace cimc::inline frontend {
namespace {

/// A 16-bit code has bits to spare for unseen data.
constexpr float kWideMargin = 4;

/// The least scale that covers `span` with codes from 0 to `top`.
float covering_scale(Span span, int32_t zero, int32_t top) {
  const auto side = [](float extent, int32_t codes) {
    return extent > 0 ? extent / static_cast<float>(codes) : 0;
  };
  return std::max(side(-span.low, zero), side(span.high, top - zero));
}

/// The scale below which each channel loses more through the weights than it gains.
std::vector<float> least_scales(const Sensitivity& needs, const Spans& spans, int32_t top) {
  const double widest = std::ranges::max(spans, {}, &Span::width).width() / static_cast<float>(top);
  std::vector<float> scales(spans.size(), static_cast<float>(widest));
  for (size_t c = 0; c < spans.size(); ++c) {
    const double sensitivity = needs.noise_gain[c];
    if (!(sensitivity > 0)) continue;
    const double balance = std::pow(needs.weight_noise[c] / sensitivity, 0.25);
    scales[c] = static_cast<float>(std::min(widest, balance));
  }
  return scales;
}

}  // namespace

Span common_span(Span span, int32_t bytes) {
  return bytes == 1 ? span : Span{}.widened(kWideMargin * span.magnitude());
}

Quantization choose_quantization(const Sensitivity& needs, const Spans& bounds, int32_t bytes) {
  const int32_t top = largest_code(bytes);
  Spans spans = needs.spans;
  if (needs.exposed) {  // Any score may be the next sample's winner.
    const Span all = common_span(hull(spans), bytes);
    for (size_t c = 0; c < spans.size(); ++c) {
      const bool own = !needs.own_scale.empty() && needs.own_scale[c];
      spans[c] = own ? common_span(spans[c], bytes) : all;
    }
  }
  for (size_t c = 0; c < spans.size(); ++c) spans[c] = with_zero(bounds[c].clamp(spans[c]));
  std::vector<float> least = least_scales(needs, spans, top);
  for (size_t c = 0; c < spans.size(); ++c) {
    least[c] = std::min(least[c], with_zero(bounds[c]).width() / static_cast<float>(top));
  }
  const auto scale = [&](size_t c, int32_t zero) {
    return std::max(covering_scale(spans[c], zero, top), least[c]);
  };

  // The noise is convex in the zero point.
  const auto noise = [&](int32_t zero) {
    double sum = 0;
    for (size_t c = 0; c < spans.size(); ++c) sum += needs.noise_gain[c] * square(scale(c, zero));
    return sum;
  };
  const Span all = hull(spans);
  const auto zeros = std::views::iota(all.low < 0 ? 1 : 0, all.high > 0 ? top - 1 : top);
  Quantization result;
  result.zero = *std::ranges::partition_point(
      zeros, [&](int32_t zero) { return noise(zero + 1) < noise(zero); });

  // Dividing by a scale must not overflow, even where a channel is always zero.
  const float tiny = all.width() > 1e-20F ? all.width() * 1e-9F : 1.0F / static_cast<float>(top);
  for (size_t c = 0; c < spans.size(); ++c) {
    result.scale.push_back(std::max(scale(c, result.zero), tiny));
  }
  return result;
}

}  // namespace cimc::inline frontend
