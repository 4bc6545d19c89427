#include "frontend/quantize/offsets.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "frontend/quantize/bounds.h"
#include "frontend/quantize/channels.h"
#include "frontend/quantize/scales.h"
#include "support/overloaded.h"

namespace cimc::inline frontend {
namespace {

/// With its mean this many deviations from zero, a channel loses over two bits to the gap.
constexpr double kFarDeviations = 8;
/// Inside a network few samples show less of a range, and codes from zero are the safer. They are
/// kept until they would leave the whole value under about 28 dB.
constexpr double kFarDeviationsInside = 24;
/// An output's channels share a scale while its rounding stays 28 dB below their variation.
constexpr double kTolerableNoise = 1.6e-3;
/// 16-bit codes have a wide margin around an offset too, so a far channel takes one below 48 dB.
constexpr double kTolerableWideNoise = 1.6e-5;
/// A channel's own scale needs a wider margin, so it pays only for a span this much narrower.
constexpr float kWorthOwnScale = 3;

bool is_far(const ChannelStatistics& channel) {
  return channel.variance > 0 && with_zero(channel.span).width() > channel.span.width() &&
         square(channel.mean) > square(kFarDeviations) * channel.variance;
}

/// Whether an average's divisors count just the taps that are not padding.
bool skips_padding(const std::vector<int32_t>& divisors, Window window, int64_t inputs) {
  const auto counts_inside = [&](int64_t o) {
    return divisors[o] == intersect(footprint({o, o + 1}, window), {0, inputs}).size();
  };
  return !divisors.empty() && window.dilation == 1 &&
         std::ranges::all_of(std::views::iota(0Z, std::ssize(divisors)), counts_inside);
}

/// Padding stands for zero, which has no code beside an offset.
bool can_read_offsets(const FloatLayer& layer, const Extent& out) {
  const auto stays_inside = [&](const auto& op) {
    return Range{0, layer.input.rows}.contains(footprint({0, out.rows}, op.y)) &&
           Range{0, layer.input.cols}.contains(footprint({0, out.cols}, op.x));
  };
  return std::visit(
      Overloaded{[&](const FloatConv& conv) { return stays_inside(conv); },
                 [](const Map&) { return true; },
                 [&](const Pool& pool) {
                   return pool.maximum || stays_inside(pool) ||
                          (skips_padding(pool.row_divisors, pool.y, layer.input.rows) &&
                           skips_padding(pool.col_divisors, pool.x, layer.input.cols));
                 },
                 [](const Resample& r) {
                   return is_uniform(tap_totals(r.y)) && is_uniform(tap_totals(r.x));
                 }},
      layer.op);
}

/// An epilogue shifts before its slope and its product, and not after.
bool can_make_offsets(const FloatEpilogue& epilogue) {
  return !epilogue.function.empty() ||
         (epilogue.slope.empty() && epilogue.combine != Combine::kMul &&
          epilogue.combine != Combine::kDiv);
}

class Centrer {
 public:
  Centrer(const FloatGraph& graph, const GraphStatistics& statistics, std::vector<int32_t> shared)
      : graph_(graph),
        statistics_(statistics),
        shared_(std::move(shared)),
        readers_(graph.values.size()),
        result_(graph.values.size()) {
    for (const FloatLayer& layer : graph.layers | std::views::reverse) {
      // A layer that only selects hands on its input's codes.
      const bool exposes = shared_[layer.output] > 0 && selection_gain(graph, layer);
      for (const Part& part : layer.input.parts) {
        readers_[part.value].push_back(&layer);
        if (exposes) shared_[part.value] = 1;
      }
    }
  }

  std::vector<Centring> run() && {
    for (const Port& port : graph_.inputs) {
      if (is_open(port.value)) centre(port.value, far_channels(port.value));
    }
    for (const FloatLayer& layer : graph_.layers) {
      const ValueId id = layer.output;
      const bool follows_offset = reads_an_offset(layer, result_);
      if (!is_open(id) || (!follows_offset && selection_gain(graph_, layer))) continue;
      std::vector<float> offset;
      if (!layer.epilogue.function.empty()) {
        offset = common_offset(id);
      } else if (shared_[id] > 0) {
        offset = separate(layer);
      } else if (follows_offset || is_mostly_offset(id) ||
                 std::ranges::contains(graph_.outputs, id, &Port::value)) {
        offset = far_channels(id);
      }
      if (can_make_offsets(layer.epilogue)) centre(id, std::move(offset));
    }
    return std::move(result_);
  }

 private:
  const std::vector<ChannelStatistics>& channels(ValueId id) const {
    return statistics_.values[id].channels;
  }

  bool is_open(ValueId id) const {
    const FloatValue& value = graph_.values[id];
    return !value.has_given_scales() && shows_variation(value.extent, statistics_.samples);
  }

  bool is_mostly_offset(ValueId id) const {
    double excess = 0;
    for (const ChannelStatistics& channel : channels(id)) {
      excess += square(channel.mean) - square(kFarDeviationsInside) * channel.variance;
    }
    return excess > 0;
  }

  std::vector<float> far_channels(ValueId id) const {
    const auto offset = [](const ChannelStatistics& c) { return is_far(c) ? c.mean : 0; };
    return {std::from_range, channels(id) | std::views::transform(offset)};
  }

  Span whole_span(ValueId id) const {
    return hull(
        Spans(std::from_range, channels(id) | std::views::transform(&ChannelStatistics::span)));
  }

  /// All channels read one table, so they have one offset.
  std::vector<float> common_offset(ValueId id) const {
    const Span all = whole_span(id);
    if (all.width() == 0 || with_zero(all).width() < kFarDeviations * all.width()) return {};
    return std::vector(channels(id).size(), all.low + all.width() / 2);
  }

  /// Any score may be the next sample's winner, so an output's channels keep their common scale
  /// unless it blurs them. Gives the offsets of those that leave it.
  std::vector<float> separate(const FloatLayer& layer) {
    const ValueId id = layer.output;
    const Span common = common_span(with_zero(whole_span(id)), shared_[id]);
    const double noise = square(common.width() / largest_code(shared_[id])) / 12;
    std::vector<bool> own;
    double blur = 0;
    for (const ChannelStatistics& c : channels(id)) {
      // A channel that seldom leaves its clamp has not shown its range.
      const bool steady =
          c.variance > 0 && (c.span.low > layer.epilogue.low ||
                             square(2 * (c.mean - layer.epilogue.low)) > c.variance);
      own.push_back(steady && kWorthOwnScale * c.span.width() < common.width());
      const double tolerable =
          shared_[id] == 2 && is_far(c) ? kTolerableWideNoise : kTolerableNoise;
      if (own.back()) blur += noise / c.variance / tolerable;
    }
    if (blur < static_cast<double>(own.size())) return {};
    std::vector<float> offset = far_channels(id);
    for (size_t c = 0; c < own.size(); ++c) offset[c] = own[c] ? offset[c] : 0;
    result_[id].own_scale = std::move(own);
    return offset;
  }

  void centre(ValueId id, std::vector<float> offset) {
    if (all_are(offset, 0)) return;
    for (const FloatLayer* reader : readers_[id]) {
      const Extent& out = graph_.values[reader->output].extent;
      if (!can_read_offsets(*reader, out)) return;
      if (!has_phases(*reader)) continue;
      // The phases of an output channel share its offset.
      const auto is_other = [&](const FloatLayer* other) { return other != reader; };
      if (std::ranges::any_of(readers_[id], is_other)) return;
      const std::vector<ChannelSource> sources = channel_sources(reader->input);
      for (size_t i = out.channels; i < sources.size(); ++i) {
        offset[sources[i].channel] = offset[sources[i % out.channels].channel];
      }
      for (size_t i = out.channels; i < sources.size(); ++i) {  // A channel may be read twice.
        if (offset[sources[i].channel] != offset[sources[i % out.channels].channel]) return;
      }
    }
    result_[id].offset = std::move(offset);
  }

  const FloatGraph& graph_;
  const GraphStatistics& statistics_;
  std::vector<int32_t> shared_;
  std::vector<std::vector<const FloatLayer*>> readers_;  // A second operand takes any offset.
  std::vector<Centring> result_;
};

}  // namespace

std::vector<Centring> find_centrings(const FloatGraph& graph, const GraphStatistics& statistics,
                                     std::vector<int32_t> shared) {
  return Centrer(graph, statistics, std::move(shared)).run();
}

bool reads_an_offset(const FloatLayer& layer, const std::vector<Centring>& centrings) {
  return std::ranges::any_of(
      layer.input.parts, [&](const Part& part) { return !centrings[part.value].offset.empty(); });
}

}  // namespace cimc::inline frontend
