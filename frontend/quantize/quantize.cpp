#include "frontend/quantize/quantize.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "frontend/quantize/bounds.h"
#include "frontend/quantize/channels.h"
#include "frontend/quantize/epilogue.h"
#include "frontend/quantize/grid.h"
#include "frontend/quantize/lut.h"
#include "frontend/quantize/offsets.h"
#include "frontend/quantize/prepare.h"
#include "frontend/quantize/scales.h"
#include "frontend/quantize/sensitivity.h"
#include "frontend/quantize/weights.h"
#include "support/error.h"
#include "support/log.h"
#include "support/overloaded.h"

namespace cimc::inline frontend {
namespace {

/// Outputs get 16 bits while that adds no more than this many bytes, or this share of the bytes
/// that must cross DRAM anyway.
constexpr int64_t kWideBytes = 4096, kWideShare = 8;
/// A table's domain passes the arguments that were seen by this share of their span, on each side.
constexpr float kDomainMargin = 0.25;
/// A mask at one end says nothing of the other, so a range counts as at most this many times an
/// end.
constexpr float kMostLopsided = 64;
/// Without data, the domain goes no further than this.
constexpr float kLargestArgument = 1e6;
/// Stands in for the span of every value when only the timing matters.
constexpr Span kAnySpan{-8, 8};

/// Only Convs read a grid's origins: they alone make up for a fraction of a code beside padding.
bool can_have_grid(const FloatGraph& graph, ValueId id, const std::optional<Quantization>& grid) {
  const auto objects = [&](const FloatLayer& layer) {
    return reads(layer.operand, id) || (reads(layer.input, id) && !layer.has_weights());
  };
  if (!grid || grid->origin.empty()) return grid.has_value();
  return !std::ranges::contains(graph.outputs, id, &Port::value) &&
         std::ranges::none_of(graph.layers, objects);
}

/// Quantizes one graph, from its inputs to its outputs.
class GraphQuantizer {
 public:
  /// Without statistics, scales come from what each layer can give.
  GraphQuantizer(const FloatGraph& source, const GraphStatistics* statistics, bool timing_only,
                 LutBuilder::Sessions& sessions)
      : source_(source),
        statistics_(statistics),
        timing_only_(timing_only),
        sessions_(sessions),
        graph_{.inputs = source.inputs, .outputs = source.outputs},
        centrings_(source.values.size()) {
    for (const FloatValue& value : source.values) {
      graph_.values.push_back({.name = value.name,
                               .extent = value.extent,
                               .quantization = value.given,
                               .source = value.source,
                               .source_channels = value.source_channels});
    }
  }

  /// `is_last` is for the graph after which only the host runs.
  Graph run(bool is_last, std::span<const TensorInfo> model_outputs, const WideOutputs& wide) && {
    widen_outputs(wide);
    if (statistics_ != nullptr) analyse(is_last, model_outputs);
    for (const Port& port : graph_.inputs) quantize_input(port.value);
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (source_.values[id].is_constant()) quantize_constant(id);
    }
    for (const FloatLayer& layer : source_.layers) graph_.layers.push_back(quantize_layer(layer));
    for (auto* ports : {&graph_.inputs, &graph_.outputs}) {
      for (Port& port : *ports) {
        port.edge.quantization = graph_.values[port.value].quantization;
        port.edge.bytes = graph_.values[port.value].bytes;
      }
    }
    return std::move(graph_);
  }

 private:
  bool is_given(ValueId id) const { return source_.values[id].has_given_scales(); }

  void widen_outputs(const WideOutputs& wide) {
    const auto size = [&](ValueId id) { return graph_.values[id].extent.size(); };
    int64_t traffic = 0;
    for (const Port& port : graph_.inputs) traffic += size(port.value);
    for (const Port& port : graph_.outputs) traffic += size(port.value);
    std::vector<ValueId> candidates;
    for (const FloatLayer& layer : source_.layers) {
      if (can_widen(source_, layer.output)) candidates.push_back(layer.output);
    }
    std::ranges::stable_sort(candidates, {}, size);
    int64_t budget = std::max(kWideBytes, traffic / kWideShare);
    for (const ValueId id : candidates) {
      Value& value = graph_.values[id];
      if ((budget -= size(id)) >= 0 || wide.contains(value.name)) value.bytes = 2;
    }
  }

  /// On its way to more layers, a map is a feature like any other. One scale for all its channels
  /// would let a transformer's few outlier channels erase the rest.
  void analyse(bool is_last, std::span<const TensorInfo> model_outputs) {
    std::vector<int32_t> shared(graph_.values.size());
    for (const Port& port : graph_.outputs) {
      const int32_t bytes = graph_.values[port.value].bytes;
      const bool is_final =
          is_last || std::ranges::contains(model_outputs, port.edge.tensor.name, &TensorInfo::name);
      if (is_final || bytes == 2) shared[port.value] = bytes;
    }
    centrings_ = find_centrings(source_, *statistics_, shared);
    sensitivities_ = find_sensitivities(source_, *statistics_, centrings_);
    for (const Port& port : graph_.outputs) {
      sensitivities_[port.value].exposed = shared[port.value] > 0;
    }
  }

  void quantize_input(ValueId id) {
    if (is_given(id)) return;
    const auto grid = statistics_ != nullptr ? statistics_->values[id].grid : std::nullopt;
    if (can_have_grid(source_, id, grid)) return assign(id, *grid);
    choose(id, Spans(graph_.values[id].extent.channels, Span::all()));
  }

  void quantize_constant(ValueId id) {
    const std::vector<float>& elements = source_.values[id].constant;
    Value& value = graph_.values[id];
    const size_t channels = value.extent.channels;
    if (!is_given(id)) {
      Spans spans(channels);
      for (size_t i = 0; i < elements.size(); ++i) {
        ensure(std::isfinite(elements[i]), "the importer leaves infinite constants to the host");
        spans[i % channels] = hull(spans[i % channels], {elements[i], elements[i]});
      }
      assign(id, choose_quantization(Sensitivity::covering(spans), spans, 1));
    }
    const auto& [scale, zero, origin] = value.quantization;
    for (size_t i = 0; i < elements.size(); ++i) {
      const float code = std::rint(elements[i] / scale[i % channels]) + static_cast<float>(zero);
      value.codes.push_back(static_cast<uint8_t>(Span{0, UINT8_MAX}.clamp(code)));
    }
  }

  Layer quantize_layer(const FloatLayer& layer) {
    Spans bounds = interval_bounds(graph_, layer, conv_bound(layer));
    std::optional<LutBuilder> lut;
    if (!layer.epilogue.function.empty()) {
      lut.emplace(layer, domain(layer, hull(bounds)), sessions_);
      std::ranges::fill(bounds, lut->range());
    }
    if (!is_given(layer.output)) quantize_output(layer, std::move(bounds));

    SumFormat sums = unweighted_sums(graph_, layer);
    const auto quantize_conv = [&](const FloatConv& conv) -> Op {
      Conv result{conv.y, conv.x, conv.groups};
      if (timing_only_) {
        sums.bias.resize(sums.unit.size());
      } else {
        sums = quantize_weights(graph_, layer, channel_statistics(layer.input), result.codes);
      }
      return result;
    };
    Op op = std::visit(Overloaded{quantize_conv, [](const auto& same) -> Op { return same; }},
                       layer.op);
    return {.name = layer.name,
            .kind = layer.kind,
            .op = std::move(op),
            .input = layer.input,
            .operand = layer.operand,
            .output = layer.output,
            .macs = layer.macs,
            .epilogue = quantize_epilogue(graph_, layer, std::move(sums), lut ? &*lut : nullptr)};
  }

  ConvBound conv_bound(const FloatLayer& layer) {
    if (statistics_ != nullptr || timing_only_ || !layer.has_weights()) return ConvBound::kNone;
    if (graph_.values[layer.output].bytes == 2 || !layer.epilogue.function.empty()) {
      return ConvBound::kCertain;
    }
    if (is_given(layer.output)) return ConvBound::kNone;
    if (!std::exchange(warned_, true)) {
      log_warning(
          fmt::format("{}: the model gives this result no scale, so its range is an estimate; "
                      "give --calib to measure it",
                      layer.name));
    }
    return ConvBound::kEstimate;
  }

  /// The arguments that the layer's function must cover.
  Span domain(const FloatLayer& layer, Span bounds) const {
    if (timing_only_) return bounds.clamp(kAnySpan);
    if (statistics_ == nullptr) return bounds.clamp(Span{}.widened(kLargestArgument));
    Span seen = Span::none();
    for (const auto& channel : statistics_->values[layer.output].argument) {
      seen = hull(seen, channel.span);
    }
    const auto margin = [&](float end) {
      return kDomainMargin *
             std::min(with_zero(seen).width(), kMostLopsided * std::max(std::abs(end), 1.0F));
    };
    return bounds.clamp(Span{seen.low - margin(seen.low), seen.high + margin(seen.high)});
  }

  void quantize_output(const FloatLayer& layer, Spans bounds) {
    const ValueId id = layer.output;
    const auto gain =
        reads_an_offset(layer, centrings_) ? std::nullopt : selection_gain(source_, layer);
    std::optional<Quantization> kept = gain ? inherited(layer, *gain) : std::nullopt;
    if (!kept) kept = normalized(layer);
    if (kept) return assign(id, *std::move(kept));
    if (statistics_ == nullptr && layer.has_weights()) {
      std::ranges::fill(bounds,
                        hull(bounds));  // One scale lets the readers keep their own weights.
    }
    if (statistics_ != nullptr && sensitivities_[id].exposed && gain) {
      return assign(
          id, choose_quantization(Sensitivity::covering(bounds), bounds, graph_.values[id].bytes));
    }
    choose(id, std::move(bounds), /*one_scale=*/!layer.epilogue.function.empty());
  }

  /// The input's own quantization, which makes a layer that only selects lossless.
  std::optional<Quantization> inherited(const FloatLayer& layer,
                                        const std::vector<float>& gain) const {
    const std::vector<int32_t> zeros = channel_zeros(graph_, layer.input);
    if (!is_uniform(zeros)) return std::nullopt;
    Quantization result{channel_scales(graph_, layer.input), zeros[0]};
    result.scale.resize(gain.size());
    for (size_t c = 0; c < gain.size(); ++c) result.scale[c] *= gain[c];
    return result;
  }

  /// The same for a model that scales and shifts its own input, which leaves it on a grid.
  std::optional<Quantization> normalized(const FloatLayer& layer) const {
    const auto is_input = [&](const Part& part) {
      return std::ranges::contains(graph_.inputs, part.value, &Port::value);
    };
    const FloatEpilogue& epilogue = layer.epilogue;
    if (!std::holds_alternative<Map>(layer.op) || !only_scales_and_shifts(epilogue) ||
        std::isfinite(epilogue.low) || std::isfinite(epilogue.high) ||
        !std::ranges::all_of(layer.input.parts, is_input)) {
      return std::nullopt;
    }
    std::vector<float> scale, origin;
    for (const auto [c, source] : std::views::enumerate(channel_sources(layer.input))) {
      const Quantization& input = graph_.values[source.value].quantization;
      scale.push_back(input.scale[source.channel] * entry(epilogue.gain, c, 1));
      origin.push_back(input.origin_of(source.channel) - entry(epilogue.shift, c, 0) / scale[c]);
    }
    const std::optional<Quantization> result = with_origins(std::move(scale), std::move(origin));
    return can_have_grid(source_, layer.output, result) ? result : std::nullopt;
  }

  /// `one_scale` is for a table, which can hold an offset only in steps that all channels share.
  void choose(ValueId id, Spans bounds, bool one_scale = false) {
    const int32_t bytes = graph_.values[id].bytes;
    if (statistics_ == nullptr) {
      const Spans spans = timing_only_ ? Spans(bounds.size(), kAnySpan) : bounds;
      return assign(id, choose_quantization(Sensitivity::covering(spans), bounds, bytes));
    }
    const std::vector<float>& offset = centrings_[id].offset;
    for (auto [span, by] : std::views::zip(bounds, offset)) span = span.shifted(-by);
    Quantization chosen = choose_quantization(sensitivities_[id], bounds, bytes);
    if (offset.empty()) return assign(id, std::move(chosen));
    if (one_scale) std::ranges::fill(chosen.scale, std::ranges::max(chosen.scale));
    assign(id, std::move(chosen));
    auto& [scale, zero, origin] = graph_.values[id].quantization;
    for (const auto [by, step] : std::views::zip(offset, scale)) {
      origin.push_back(static_cast<float>(zero) - by / step);
    }
    zero = 0;
  }

  /// Sets a value's quantization, with one scale for all phases of a channel that a Resample reads.
  void assign(ValueId id, Quantization quantization) {
    std::vector<float>& scale = quantization.scale;
    for (bool raised = true; std::exchange(raised, false);) {
      for (const FloatLayer& reader : source_.layers) {
        if (!has_phases(reader) || reader.input.parts[0].value != id) continue;
        const std::vector<ChannelSource> sources = channel_sources(reader.input);
        const size_t channels = graph_.values[reader.output].extent.channels;
        for (size_t i = channels; i < sources.size(); ++i) {
          float& first = scale[sources[i % channels].channel];
          float& other = scale[sources[i].channel];
          raised |= first != other;
          first = other = std::max(first, other);
        }
      }
    }
    graph_.values[id].quantization = std::move(quantization);
  }

  std::vector<ChannelStatistics> channel_statistics(const Operand& operand) const {
    std::vector<ChannelStatistics> result;
    for (const auto [value, channel] : channel_sources(operand)) {
      const bool known = statistics_ != nullptr && !statistics_->values[value].channels.empty();
      result.push_back(known ? statistics_->values[value].channels[channel] : ChannelStatistics{});
    }
    return result;
  }

  const FloatGraph& source_;
  const GraphStatistics* statistics_;
  bool timing_only_;
  LutBuilder::Sessions& sessions_;
  Graph graph_;  // Its values have the ids of the source's.
  std::vector<Centring> centrings_;
  std::vector<Sensitivity> sensitivities_;
  bool warned_ = false;
};

}  // namespace

bool can_widen(const FloatGraph& graph, ValueId id) {
  if (!std::ranges::contains(graph.outputs, id, &Port::value)) return false;
  const auto objects = [&](const FloatLayer& layer) {
    if (layer.output == id) return reads_one_value(layer) && selection_gain(graph, layer);
    return reads(layer.input, id) || reads(layer.operand, id);
  };
  return !graph.values[id].has_given_scales() && std::ranges::none_of(graph.layers, objects);
}

Network quantize(const FloatNetwork& network, const Calibration* calibration,
                 const WideOutputs& wide) {
  const bool is_blind =
      calibration == nullptr && scales_without_data(network) == ScalesWithoutData::kUnknown;
  Network result{.name = network.name,
                 .opset = network.opset,
                 .inputs = network.inputs,
                 .outputs = network.outputs,
                 .host_macs = network.host_macs,
                 .timing_only = network.timing_only || is_blind};
  LutBuilder::Sessions sessions;
  for (const auto& [index, step] : std::views::enumerate(network.steps)) {
    const auto* graph = std::get_if<FloatGraph>(&step);
    if (graph == nullptr) {
      result.steps.emplace_back(std::get<HostStep>(step));
      continue;
    }
    const GraphStatistics* statistics = calibration ? &calibration->steps[index] : nullptr;
    result.steps.emplace_back(GraphQuantizer(*graph, statistics, result.timing_only, sessions)
                                  .run(graph == &graphs_of(network).back(), network.outputs, wide));
  }
  verify(result, "quantization");
  return result;
}

}  // namespace cimc::inline frontend
