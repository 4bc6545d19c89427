#include "frontend/quantize/demand.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "frontend/quantize/channels.h"
#include "frontend/quantize/reach.h"

namespace cimc {
namespace {

/// A span reaches this many standard deviations past the samples' mean extreme,
constexpr float kSpreads = 3;
/// and then this share of its width further, plus another that shrinks as samples are added.
constexpr float kMargin = 0.05, kFewSamplesMargin = 0.2;
/// No channel's rounding noise need be below this share of the mean, in amplitude. Quiet channels
/// get their room for unseen data from it.
constexpr double kNoiseFloor = 0.4;
/// Weight errors repeat at every pixel, so later layers average less of them away.
constexpr double kWeightNoise = 1;
/// A channel that never fired may still do so.
constexpr double kLeastActivity = 0.05;
/// A large Conv is judged by about this many of its rows.
constexpr int64_t kSampledRows = 128;
/// A 16-bit code has bits to spare for unseen data.
constexpr float kWideMargin = 4;

double square(double x) { return x * x; }
double power(const ChannelStatistics& channel) { return channel.variance + square(channel.mean); }

Span expected_span(const ChannelStatistics& channel, int64_t samples) {
  const Span likely{channel.typical.low - kSpreads * channel.low_spread,
                    channel.typical.high + kSpreads * channel.high_spread};
  const Span span = hull(channel.span, likely);
  const float margin = kMargin + kFewSamplesMargin / std::sqrt(static_cast<float>(samples));
  const float middle = span.clamp(channel.mean);
  return {span.low - margin * (middle - span.low), span.high + margin * (span.high - middle)};
}

/// Walks a graph from its outputs to its inputs.
class Backward {
 public:
  Backward(const Graph& graph, const std::vector<Statistics>& statistics, int64_t samples)
      : graph_(graph), statistics_(statistics) {
    for (size_t id = 0; id < graph.values.size(); ++id) {
      const size_t channels = graph.values[id].extent.channels;
      demands_.push_back({Spans(channels), std::vector(channels, 0.0), std::vector(channels, 0.0)});
      expected_.emplace_back(channels);
      std::ranges::transform(statistics[id].channels, expected_[id].begin(),
                             [&](const auto& channel) { return expected_span(channel, samples); });
    }
  }

  std::vector<Demand> run() && {
    for (const Port& port : graph_.outputs) expose(port.value);
    for (const Layer& layer : graph_.layers | std::views::reverse) {
      if (const auto gain = selection_gain(graph_, layer)) {
        pass_through(layer, *gain);
      } else {
        visit(layer);
      }
    }
    return std::move(demands_);
  }

 private:
  void expose(ValueId id) {
    double signal = 0;
    for (const ChannelStatistics& channel : statistics_[id].channels) signal += power(channel);
    for (int64_t c = 0; c < std::ssize(expected_[id]); ++c) {
      need({id, c}, signal > 0 ? 1 / signal : 1);
    }
    demands_[id].exposed = true;
  }

  void need(ChannelSource source, double sensitivity) {
    Demand& demand = demands_[source.value];
    Span& span = demand.spans[source.channel];
    span = hull(span, expected_[source.value][source.channel]);
    demand.sensitivity[source.channel] += sensitivity;
  }

  /// The layer will keep its input's codes, so its readers are the input's readers.
  void pass_through(const Layer& layer, const std::vector<float>& gain) {
    const Demand& out = demands_[layer.output];
    for (const auto [i, source] : std::views::enumerate(channel_sources(layer.input))) {
      const size_t c = i % gain.size();
      Demand& in = demands_[source.value];
      const Span span{out.spans[c].low / gain[c], out.spans[c].high / gain[c]};
      in.spans[source.channel] = hull(in.spans[source.channel], span);
      in.sensitivity[source.channel] += out.sensitivity[c] * square(gain[c]);
      in.weight_noise[source.channel] += out.weight_noise[c] / square(gain[c]);
      in.exposed |= out.exposed;
    }
  }

  void visit(const Layer& layer) {
    const Tail& tail = layer.tail;
    std::vector<double> sensitivity = demands_[layer.output].sensitivity;
    const std::vector<ChannelSource> operand = channel_sources(layer.operand);
    for (int64_t c = 0; c < std::ssize(sensitivity); ++c) {
      sensitivity[c] *= activity(layer, c);
      if (tail.combine != Combine::kNone)
        sensitivity[c] *= split(layer, c, operand[c], sensitivity[c]);
      sensitivity[c] *= square(entry(tail.gain, c, 1));
    }
    if (const auto* conv = std::get_if<Conv>(&layer.op)) return visit(layer, *conv, sensitivity);
    const double factor = noise_gain(layer.op);
    for (const auto [i, source] : std::views::enumerate(channel_sources(layer.input))) {
      need(source, sensitivity[i % sensitivity.size()] * factor);
    }
  }

  /// About the mean square of the slope of the tail's clamp and function.
  double activity(const Layer& layer, int64_t c) const {
    const Statistics& out = statistics_[layer.output];
    if (!out.argument.empty() && out.argument[c].variance > 0) {
      return out.channels[c].variance / out.argument[c].variance + kLeastActivity;
    }
    if (layer.tail.low != 0) return 1;
    if (power(out.channels[c]) == 0) return kLeastActivity;
    // This is the share of positive values, where those fall off exponentially.
    return std::min(2 * square(out.channels[c].mean) / power(out.channels[c]) + kLeastActivity,
                    1.0);
  }

  /// Gives the second operand its sensitivity, and returns the factor for the first one's.
  double split(const Layer& layer, int64_t c, ChannelSource source, double sensitivity) {
    const double gain = entry(layer.tail.operand_gain, c, 1);
    const Combine how = layer.tail.combine;
    const auto& channels = statistics_[source.value].channels;
    if ((how != Combine::kMul && how != Combine::kDiv) || channels.empty()) {
      need(source, sensitivity * square(gain));
      return 1;
    }
    const ChannelStatistics& r = channels[source.channel];
    const double r_power = r.variance * square(gain) +
                           square(r.mean * gain + entry(layer.tail.operand_shift, c, 0)) + 1e-12;
    const Statistics& out = statistics_[layer.output];
    const double product = power((out.argument.empty() ? out.channels : out.argument)[c]);
    need(source, sensitivity * square(gain) * product / r_power);
    return how == Combine::kMul ? r_power : 1 / r_power;
  }

  /// About how much of its inputs' noise power an operator other than Conv passes on.
  static double noise_gain(const Op& op) {
    if (const auto* pool = std::get_if<Pool>(&op); pool && !pool->maximum) {
      const auto taps = static_cast<double>(pool->y.kernel * pool->x.kernel);
      return pool->row_divisors.empty() ? taps : 1 / taps;
    }
    if (const auto* taps = std::get_if<Resample>(&op)) {
      return square(std::ranges::max(taps->y.weight)) * square(std::ranges::max(taps->x.weight));
    }
    return 1;
  }

  void visit(const Layer& layer, const Conv& conv, const std::vector<double>& outputs) {
    const std::vector<ChannelSource> sources = channel_sources(layer.input);
    const int64_t taps = conv.y.kernel * conv.x.kernel;
    const int64_t inputs = std::ssize(sources) / conv.groups;
    const int64_t rows = std::ssize(outputs) / conv.groups;
    const int64_t stride = ceil_div(rows, kSampledRows);
    std::vector<float> scales(inputs);
    for (int64_t group = 0; group < conv.groups; ++group) {
      const std::span group_sources(&sources[group * inputs], inputs);
      std::ranges::transform(group_sources, scales.begin(), [&](ChannelSource source) {
        return with_zero(expected_[source.value][source.channel]).width() / UINT8_MAX;
      });
      std::vector<double> sensitivity(inputs);
      double step_noise = 0;
      for (int64_t o = group * rows; o < (group + 1) * rows; o += stride) {
        const double weight = outputs[o] * static_cast<double>(stride);
        float largest = 0;
        for (int64_t c = 0; c < inputs; ++c) {
          float squares = 0;
          for (const float w : std::span(&conv.weights[(o * inputs + c) * taps], taps)) {
            squares += w * w;
            largest = std::max(largest, std::abs(w) * scales[c]);
          }
          sensitivity[c] += weight * squares;
        }
        step_noise += weight * square(largest / INT8_MAX);
      }
      for (const auto [c, source] : std::views::enumerate(group_sources)) {
        need(source, sensitivity[c]);
        // A lone channel's scale goes into the weights' own, and changes no code.
        const auto& channels = statistics_[source.value].channels;
        if (inputs == 1 || channels.empty()) continue;
        demands_[source.value].weight_noise[source.channel] += kWeightNoise * step_noise *
                                                               static_cast<double>(taps) *
                                                               channels[source.channel].variance;
      }
    }
  }

  const Graph& graph_;
  const std::vector<Statistics>& statistics_;
  std::vector<Spans> expected_;
  std::vector<Demand> demands_;
};

/// The least scale that covers `span` with codes from 0 to `top`.
float covering_scale(Span span, int32_t zero, int32_t top) {
  const auto side = [](float extent, int32_t codes) {
    return extent > 0 ? extent / static_cast<float>(codes) : 0;
  };
  return std::max(side(-span.low, zero), side(span.high, top - zero));
}

/// The scale below which each channel gains too little, or loses more through the weights.
std::vector<float> least_scales(const Demand& demand, const Spans& spans, int32_t top) {
  double mean_noise = 0;
  for (const auto [span, sensitivity] : std::views::zip(spans, demand.sensitivity)) {
    mean_noise +=
        sensitivity * square(span.width()) / square(top) / static_cast<double>(spans.size());
  }
  const double widest = std::ranges::max(spans, {}, &Span::width).width() / static_cast<float>(top);
  std::vector<float> scales(spans.size(), static_cast<float>(widest));
  for (size_t c = 0; c < spans.size(); ++c) {
    const double sensitivity = demand.sensitivity[c];
    if (!(sensitivity > 0)) continue;
    const double floor = kNoiseFloor * std::sqrt(mean_noise / sensitivity);
    const double balance = std::pow(demand.weight_noise[c] / sensitivity, 0.25);
    scales[c] = static_cast<float>(std::min(widest, std::max(floor, balance)));
  }
  return scales;
}

}  // namespace

Demand Demand::covering(Spans spans) {
  const size_t channels = spans.size();
  return {std::move(spans), std::vector(channels, 1.0), std::vector(channels, 0.0)};
}

std::vector<Demand> find_demands(const Graph& graph, const std::vector<Statistics>& statistics,
                                 int64_t samples) {
  return Backward(graph, statistics, samples).run();
}

Quantization choose_quantization(const Demand& demand, const Spans& reach, int32_t bytes) {
  const int32_t top = bytes == 1 ? UINT8_MAX : UINT16_MAX;
  Spans spans = demand.spans;
  if (demand.exposed) {  // Any score may be the next sample's winner.
    const Span all = hull(spans);
    std::ranges::fill(spans, bytes == 1 ? all : Span{}.widened(kWideMargin * all.magnitude()));
  }
  for (size_t c = 0; c < spans.size(); ++c) spans[c] = with_zero(reach[c].clamp(spans[c]));
  std::vector<float> least = least_scales(demand, spans, top);
  for (size_t c = 0; c < spans.size(); ++c) {
    least[c] = std::min(least[c], with_zero(reach[c]).width() / static_cast<float>(top));
  }
  const auto scale = [&](size_t c, int32_t zero) {
    return std::max(covering_scale(spans[c], zero, top), least[c]);
  };

  // The noise is convex in the zero point.
  const auto noise = [&](int32_t zero) {
    double sum = 0;
    for (size_t c = 0; c < spans.size(); ++c) sum += demand.sensitivity[c] * square(scale(c, zero));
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

}  // namespace cimc
