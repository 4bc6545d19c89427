#include "frontend/quantize/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "frontend/quantize/bounds.h"
#include "frontend/quantize/channels.h"
#include "frontend/quantize/margins.h"

namespace cimc::inline frontend {
namespace {

/// Weight errors repeat at every pixel, so later layers average less of them away.
constexpr double kWeightNoise = 3;
/// A channel that never fired may still do so.
constexpr double kLeastActivity = 0.05;
/// A large Conv is judged by about this many of its rows.
constexpr int64_t kSampledRows = 128;
/// About what the spans will be, over those that were seen.
constexpr float kUsualMargin = 1.3;
/// What lies far from zero tends to drift too, as a temperature does with the season. Its span
/// gets a further margin, and covers at least so many deviations.
constexpr float kOffsetMargin = 1.25, kOffsetDeviations = 5;

double power(const ChannelStatistics& channel) { return channel.variance + square(channel.mean); }

/// Walks a graph from its outputs to its inputs.
class Backward {
 public:
  Backward(const FloatGraph& graph, const GraphStatistics& statistics,
           const std::vector<Centring>& centrings)
      : graph_(graph),
        statistics_(statistics.values),
        centrings_(centrings),
        samples_(statistics.samples) {
    for (const FloatValue& value : graph.values) {
      const size_t channels = value.extent.channels;
      sensitivities_.push_back(
          {Spans(channels), std::vector(channels, 0.0), std::vector(channels, 0.0)});
      read_.emplace_back(channels);
    }
  }

  std::vector<Sensitivity> run() && {
    for (const Port& port : graph_.outputs) expose(port.value);
    for (const FloatLayer& layer : graph_.layers | std::views::reverse) {
      std::vector<double> density(sensitivities_[layer.output].spans.size(), 1);
      for (int64_t c = 0; c < std::ssize(density); ++c) density[c] = share_unclamped(layer, c);
      add_own_spans(layer.output, density);
      const auto gain = selection_gain(graph_, layer);
      if (gain && !reads_an_offset(layer, centrings_)) {
        pass_through(layer, *gain);
      } else {
        visit(layer);
      }
      // Zeros are not rounded.
      for (size_t c = 0; c < density.size(); ++c)
        sensitivities_[layer.output].noise_gain[c] *= density[c];
    }
    for (const Port& port : graph_.inputs) {
      add_own_spans(port.value, std::vector(sensitivities_[port.value].spans.size(), 1.0));
    }
    return std::move(sensitivities_);
  }

 private:
  /// The output's noise counts against its signal. Channels with scales of their own have a signal
  /// of their own.
  void expose(ValueId id) {
    double signal = 0;
    for (const ChannelStatistics& channel : centred(id)) signal += power(channel);
    const auto channels = std::ssize(read_[id]);
    for (int64_t c = 0; c < channels; ++c) {
      const double against =
          centrings_[id].has_own_scale(c)
              ? statistics_[id].channels[c].variance * static_cast<double>(channels)
              : signal;
      need({id, c}, against > 0 ? 1 / against : 1);
    }
    sensitivities_[id].exposed = true;
  }

  std::vector<ChannelStatistics> centred(ValueId id) const {
    std::vector<ChannelStatistics> channels = statistics_[id].channels;
    for (auto [channel, offset] : std::views::zip(channels, centrings_[id].offset)) {
      channel = {channel.span.shifted(-offset), channel.runner_up.shifted(-offset),
                 channel.mean - offset, channel.variance};
    }
    return channels;
  }

  /// Call it once all the value's readers are known.
  void add_own_spans(ValueId id, const std::vector<double>& density) {
    Sensitivity& needs = sensitivities_[id];
    std::vector<ErrorWeights> weights;
    for (const auto [sensitivity, share] : std::views::zip(needs.noise_gain, density)) {
      weights.push_back({.clipping = sensitivity, .rounding = sensitivity * share});
    }
    const Spans spans = expected_spans(centred(id), weights, graph_.values[id].extent, samples_);
    for (int64_t c = 0; c < std::ssize(spans); ++c) {
      Span span = spans[c];
      if (entry(centrings_[id].offset, c, 0) != 0) {
        const float deviation = std::sqrt(statistics_[id].channels[c].variance);
        span = hull(span.scaled(kOffsetMargin), Span{}.widened(kOffsetDeviations * deviation));
      }
      if (read_[id][c]) needs.spans[c] = hull(needs.spans[c], span);
    }
    needs.own_scale = centrings_[id].own_scale;
  }

  void need(ChannelSource source, double sensitivity) {
    read_[source.value][source.channel] = true;
    sensitivities_[source.value].noise_gain[source.channel] += sensitivity;
  }

  /// The layer will keep its input's codes, so its readers are the input's readers.
  void pass_through(const FloatLayer& layer, const std::vector<float>& gain) {
    const Sensitivity& out = sensitivities_[layer.output];
    for (const auto [i, source] : std::views::enumerate(channel_sources(layer.input))) {
      const size_t c = i % gain.size();
      Sensitivity& in = sensitivities_[source.value];
      const Span span{out.spans[c].low / gain[c], out.spans[c].high / gain[c]};
      in.spans[source.channel] = hull(in.spans[source.channel], span);
      in.noise_gain[source.channel] += out.noise_gain[c] * square(gain[c]);
      in.weight_noise[source.channel] += out.weight_noise[c] / square(gain[c]);
      in.exposed |= out.exposed;
    }
  }

  void visit(const FloatLayer& layer) {
    const FloatEpilogue& epilogue = layer.epilogue;
    std::vector<double> sensitivity = sensitivities_[layer.output].noise_gain;
    const std::vector<ChannelSource> operand = channel_sources(layer.operand);
    for (int64_t c = 0; c < std::ssize(sensitivity); ++c) {
      sensitivity[c] *= activity(layer, c);
      if (epilogue.combine != Combine::kNone)
        sensitivity[c] *= split(layer, c, operand[c], sensitivity[c]);
      sensitivity[c] *= square(entry(epilogue.gain, c, 1));
    }
    if (const auto* conv = std::get_if<FloatConv>(&layer.op))
      return visit(layer, *conv, sensitivity);
    const double factor = passed_noise(layer.op);
    for (const auto [i, source] : std::views::enumerate(channel_sources(layer.input))) {
      need(source, sensitivity[i % sensitivity.size()] * factor);
    }
  }

  /// About the mean square of the slope of the epilogue's clamp and function.
  double activity(const FloatLayer& layer, int64_t c) const {
    const ValueStatistics& out = statistics_[layer.output];
    if (!out.argument.empty() && out.argument[c].variance > 0) {
      return out.channels[c].variance / out.argument[c].variance + kLeastActivity;
    }
    return share_unclamped(layer, c);
  }

  /// About how many of a channel's elements a Relu leaves alone.
  double share_unclamped(const FloatLayer& layer, int64_t c) const {
    const ValueStatistics& out = statistics_[layer.output];
    if (layer.epilogue.low != 0) return 1;
    if (power(out.channels[c]) == 0) return kLeastActivity;
    // This is the share of positive values, where those fall off exponentially.
    return std::min(2 * square(out.channels[c].mean) / power(out.channels[c]) + kLeastActivity,
                    1.0);
  }

  /// Gives the second operand its sensitivity, and returns the factor for the first one's.
  double split(const FloatLayer& layer, int64_t c, ChannelSource source, double sensitivity) {
    const double gain = entry(layer.epilogue.operand_gain, c, 1);
    const Combine how = layer.epilogue.combine;
    const auto& channels = statistics_[source.value].channels;
    if ((how != Combine::kMul && how != Combine::kDiv) || channels.empty()) {
      need(source, sensitivity * square(gain));
      return 1;
    }
    const ChannelStatistics& r = channels[source.channel];
    const double r_power = r.variance * square(gain) +
                           square(r.mean * gain + entry(layer.epilogue.operand_shift, c, 0)) +
                           1e-12;
    const ValueStatistics& out = statistics_[layer.output];
    const double product = power((out.argument.empty() ? out.channels : out.argument)[c]);
    need(source, sensitivity * square(gain) * product / r_power);
    return how == Combine::kMul ? r_power : 1 / r_power;
  }

  /// About how much of its inputs' noise power an operator other than Conv passes on.
  static double passed_noise(const FloatOp& op) {
    if (const auto* pool = std::get_if<Pool>(&op); pool && !pool->maximum) {
      const auto taps = static_cast<double>(pool->y.kernel * pool->x.kernel);
      return pool->row_divisors.empty() ? taps : 1 / taps;
    }
    if (const auto* taps = std::get_if<Resample>(&op)) {
      return square(std::ranges::max(taps->y.weight)) * square(std::ranges::max(taps->x.weight));
    }
    return 1;
  }

  void visit(const FloatLayer& layer, const FloatConv& conv, const std::vector<double>& outputs) {
    const std::vector<ChannelSource> sources = channel_sources(layer.input);
    const int64_t taps = conv.y.kernel * conv.x.kernel;
    const int64_t inputs = std::ssize(sources) / conv.groups;
    const int64_t rows = std::ssize(outputs) / conv.groups;
    const int64_t stride = ceil_div(rows, kSampledRows);
    std::vector<float> scales(inputs);
    for (int64_t group = 0; group < conv.groups; ++group) {
      const std::span group_sources(&sources[group * inputs], inputs);
      std::ranges::transform(group_sources, scales.begin(), [&](ChannelSource source) {
        const auto& channels = statistics_[source.value].channels;
        if (channels.empty()) return 0.0F;
        const float offset = entry(centrings_[source.value].offset, source.channel, 0);
        return kUsualMargin * with_zero(channels[source.channel].span.shifted(-offset)).width() /
               UINT8_MAX;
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
        sensitivities_[source.value].weight_noise[source.channel] +=
            kWeightNoise * step_noise * static_cast<double>(taps) *
            channels[source.channel].variance;
      }
    }
  }

  const FloatGraph& graph_;
  const std::vector<ValueStatistics>& statistics_;
  const std::vector<Centring>& centrings_;
  int64_t samples_;
  std::vector<std::vector<bool>> read_;  // By a layer that does more than select, or as an output.
  std::vector<Sensitivity> sensitivities_;
};

}  // namespace

Sensitivity Sensitivity::covering(Spans spans) {
  const size_t channels = spans.size();
  return {std::move(spans), std::vector(channels, 1.0), std::vector(channels, 0.0)};
}

std::vector<Sensitivity> find_sensitivities(const FloatGraph& graph,
                                            const GraphStatistics& statistics,
                                            const std::vector<Centring>& centrings) {
  return Backward(graph, statistics, centrings).run();
}

}  // namespace cimc::inline frontend
