#include "frontend/quantize/quantize.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "frontend/quantize/calibrate.h"
#include "frontend/quantize/channels.h"
#include "frontend/quantize/curve.h"
#include "frontend/quantize/demand.h"
#include "frontend/quantize/epilogue.h"
#include "frontend/quantize/grid.h"
#include "frontend/quantize/reach.h"
#include "frontend/quantize/scales.h"
#include "frontend/quantize/weights.h"
#include "support/error.h"
#include "support/log.h"

namespace cimc::inline frontend {
namespace {

/// Outputs get 16 bits while that adds no more than this many bytes, or this share of the bytes
/// that must cross DRAM anyway.
constexpr int64_t kWideBytes = 4096, kWideShare = 8;
/// A table's domain passes the arguments that were seen by this share of their span, on each side.
constexpr float kDomainMargin = 0.25;
/// Without data, it goes no further than this.
constexpr float kLargestArgument = 1e6;
/// Stands in for the span of every value when only the timing matters.
constexpr Span kAnySpan{-8, 8};

auto graphs(auto& network) {
  return network.steps |
         std::views::transform([](auto& step) { return std::get_if<Graph>(&step); }) |
         std::views::filter([](auto* graph) { return graph != nullptr; });
}

bool has_scales(const Value& value) { return !value.quantization.scale.empty(); }
bool is_byte(DType type) { return type == DType::kUint8 || type == DType::kInt8; }

bool is_read(const Graph& graph, ValueId id) {
  return std::ranges::any_of(graph.layers, [&](const Layer& layer) {
    return std::ranges::contains(layer.input.parts, id, &Part::value) ||
           std::ranges::contains(layer.operand.parts, id, &Part::value);
  });
}

/// How well the scales that a model lacks can be found without data, from best to worst.
enum class Knowledge : uint8_t { kBounded, kEstimated, kUnknown };

Knowledge knowledge(const Network& network) {
  Knowledge worst = Knowledge::kBounded;
  bool quantized = false;
  for (const Graph* graph : graphs(network)) {
    for (const Port& port : graph->inputs) {
      if (has_scales(graph->values[port.value]) || is_byte(port.edge.tensor.type)) continue;
      return Knowledge::kUnknown;
    }
    for (const Layer& layer : graph->layers) {
      if (has_scales(graph->values[layer.output])) {
        quantized = true;
      } else if (layer.tail.combine == Combine::kDiv) {
        return Knowledge::kUnknown;
      } else if (std::holds_alternative<Conv>(layer.op) || !layer.tail.function.empty()) {
        worst = Knowledge::kEstimated;
      }
    }
    // An input that was a float and is given a scale also marks a quantized model.
    for (const Port& port : graph->inputs) quantized |= !is_byte(port.edge.tensor.type);
  }
  return worst == Knowledge::kEstimated && !quantized ? Knowledge::kUnknown : worst;
}

/// A byte at an edge is its own code.
void give_bytes_scales(Graph& graph) {
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) {
      Value& value = graph.values[port.value];
      if (!is_byte(port.edge.tensor.type) || has_scales(value)) continue;
      value.quantization = {std::vector(value.extent.channels, 1.0F),
                            port.edge.tensor.type == DType::kInt8 ? -INT8_MIN : 0};
    }
  }
}

bool has_phases(const Layer& layer) {
  const auto* resample = std::get_if<Resample>(&layer.op);
  return resample != nullptr && resample->phases > 1;
}

bool reads_one_value(const Layer& layer) {
  const auto& parts = layer.input.parts;
  return std::ranges::count(parts, parts[0].value, &Part::value) == std::ssize(parts);
}

/// The phases of a Resample share the scale of their output channel. Where they come from several
/// values, or from one whose own scales differ, a copy puts them on common scales first.
void gather_phases(Graph& graph) {
  for (size_t i = 0; i < graph.layers.size(); ++i) {
    Layer& layer = graph.layers[i];
    if (!has_phases(layer)) continue;
    const Value& first = graph.values[layer.input.parts[0].value];
    if (reads_one_value(layer) && is_uniform(first.quantization.scale)) continue;
    const auto id = static_cast<ValueId>(graph.values.size());
    const Extent extent{graph.values[layer.output].extent.images, layer.input.rows,
                        layer.input.cols, layer.input.channels()};
    Layer copy{.name = layer.name + "/gather",
               .kind = "Copy",
               .op = Map{},
               .input = layer.input,
               .output = id};
    layer.input.parts = {{.value = id, .count = extent.channels}};
    graph.values.push_back({.name = copy.name, .extent = extent});
    graph.layers.insert(graph.layers.begin() + static_cast<int64_t>(i++), std::move(copy));
  }
}

/// Only Convs can read a value that has origins.
bool can_have(const Graph& graph, ValueId id, const std::optional<Quantization>& quantization) {
  const auto objects = [&](const Layer& layer) {
    return std::ranges::contains(layer.operand.parts, id, &Part::value) ||
           (std::ranges::contains(layer.input.parts, id, &Part::value) &&
            !std::holds_alternative<Conv>(layer.op));
  };
  if (!quantization || quantization->origin.empty()) return quantization.has_value();
  return !std::ranges::contains(graph.outputs, id, &Port::value) &&
         std::ranges::none_of(graph.layers, objects);
}

/// Quantizes one graph, from its inputs to its outputs.
class GraphQuantizer {
 public:
  /// Without statistics, scales come from what each layer can reach.
  GraphQuantizer(Graph& graph, const Calibration* calibration, bool timing_only,
                 Curve::Sessions& sessions)
      : graph_(graph), timing_only_(timing_only), sessions_(sessions) {
    if (calibration == nullptr) return;
    statistics_ = &calibration->values.at(&graph);
    demands_ = find_demands(graph, *statistics_, calibration->samples);
  }

  /// `is_last` is for the graph after which only the host runs.
  void run(bool is_last) {
    widen_small_outputs();
    // On its way to more layers, a map is a feature like any other. One scale for all its channels
    // would let a transformer's few outlier channels erase the rest.
    for (const Port& port : graph_.outputs) {
      if (!is_last && !demands_.empty() && graph_.values[port.value].bytes == 1)
        demands_[port.value].exposed = false;
    }
    for (const Port& port : graph_.inputs) quantize_input(port.value);
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (!graph_.values[id].constant.empty()) quantize_constant(id);
    }
    for (Layer& layer : graph_.layers) quantize_layer(layer);
    for (auto* ports : {&graph_.inputs, &graph_.outputs}) {
      for (Port& port : *ports) {
        port.edge.quantization = graph_.values[port.value].quantization;
        port.edge.bytes = graph_.values[port.value].bytes;
      }
    }
  }

 private:
  void widen_small_outputs() {
    const auto size = [&](ValueId id) { return graph_.values[id].extent.size(); };
    int64_t traffic = 0;
    for (const Port& port : graph_.inputs) traffic += size(port.value);
    for (const Port& port : graph_.outputs) traffic += size(port.value);
    std::vector<ValueId> candidates;
    for (const Layer& layer : graph_.layers) {
      const bool keeps_codes = reads_one_value(layer) && selection_gain(graph_, layer);
      if (std::ranges::contains(graph_.outputs, layer.output, &Port::value) && !keeps_codes &&
          !has_scales(graph_.values[layer.output]) && !is_read(graph_, layer.output)) {
        candidates.push_back(layer.output);
      }
    }
    std::ranges::stable_sort(candidates, {}, size);
    int64_t budget = std::max(kWideBytes, traffic / kWideShare);
    for (const ValueId id : candidates) {
      if ((budget -= size(id)) >= 0) graph_.values[id].bytes = 2;
    }
  }

  void quantize_input(ValueId id) {
    if (has_scales(graph_.values[id])) return;
    const Spans unbounded(graph_.values[id].extent.channels, Span::all());
    const auto grid = statistics_ != nullptr ? (*statistics_)[id].grid : std::nullopt;
    assign(id, can_have(graph_, id, grid) ? *grid : choose(id, unbounded));
  }

  void quantize_constant(ValueId id) {
    Value& value = graph_.values[id];
    const size_t channels = value.extent.channels;
    if (!has_scales(value)) {
      Spans spans(channels);
      for (size_t i = 0; i < value.constant.size(); ++i) {
        if (!std::isfinite(value.constant[i])) {
          throw Error(value.name, "this constant holds NaN or infinity, which have no 8-bit code",
                      "use a large finite number in its place");
        }
        spans[i % channels] = hull(spans[i % channels], {value.constant[i], value.constant[i]});
      }
      assign(id, choose_quantization(Demand::covering(spans), spans, 1));
    }
    const auto& [scale, zero, origin] = value.quantization;
    for (size_t i = 0; i < value.constant.size(); ++i) {
      const float code =
          std::rint(value.constant[i] / scale[i % channels]) + static_cast<float>(zero);
      value.codes.push_back(static_cast<uint8_t>(Span{0, UINT8_MAX}.clamp(code)));
    }
  }

  void quantize_layer(Layer& layer) {
    Spans spans = reach(graph_, layer, conv_bound(layer));
    std::optional<Curve> curve;
    if (!layer.tail.function.empty()) {
      curve.emplace(layer, domain(layer, hull(spans)), sessions_);
      std::ranges::fill(spans, curve->range());
    }
    if (!has_scales(graph_.values[layer.output])) {
      std::optional<Quantization> kept = inherited(layer);
      if (!kept) kept = normalized(layer);
      assign(layer.output, kept ? std::move(*kept) : choose(layer, spans));
    }
    layer.epilogue = quantize_tail(graph_, layer, sum_format(layer), curve ? &*curve : nullptr);
  }

  ConvBound conv_bound(const Layer& layer) const {
    const Value& output = graph_.values[layer.output];
    if (statistics_ != nullptr || timing_only_ || !std::holds_alternative<Conv>(layer.op)) {
      return ConvBound::kNone;
    }
    if (output.bytes == 2 || !layer.tail.function.empty()) return ConvBound::kCertain;
    if (has_scales(output)) return ConvBound::kNone;
    if (!std::exchange(warned_, true)) {
      log_warning(
          fmt::format("{}: the model gives this result no scale, so its range is an estimate; "
                      "give --calib to measure it",
                      layer.name));
    }
    return ConvBound::kEstimate;
  }

  /// The arguments that the layer's function must cover.
  Span domain(const Layer& layer, Span reach) const {
    if (timing_only_) return reach.clamp(kAnySpan);
    if (statistics_ == nullptr) return reach.clamp(Span{}.widened(kLargestArgument));
    Span seen = Span::none();
    for (const auto& channel : (*statistics_)[layer.output].argument)
      seen = hull(seen, channel.span);
    return reach.clamp(seen.widened(kDomainMargin * with_zero(seen).width()));
  }

  /// The input's own quantization, if that makes the layer lossless.
  std::optional<Quantization> inherited(const Layer& layer) const {
    const auto gain = selection_gain(graph_, layer);
    const std::vector<int32_t> zeros = channel_zeros(graph_, layer.input);
    if (!gain || !is_uniform(zeros)) return std::nullopt;
    Quantization result{channel_scales(graph_, layer.input), zeros[0]};
    result.scale.resize(gain->size());
    for (size_t c = 0; c < gain->size(); ++c) result.scale[c] *= (*gain)[c];
    return result;
  }

  /// The same for a model that scales and shifts its own input, which leaves it on a grid.
  std::optional<Quantization> normalized(const Layer& layer) const {
    const auto is_input = [&](const Part& part) {
      return std::ranges::contains(graph_.inputs, part.value, &Port::value);
    };
    const Tail& tail = layer.tail;
    if (!std::holds_alternative<Map>(layer.op) || !only_scales_and_shifts(tail) ||
        std::isfinite(tail.low) || std::isfinite(tail.high) ||
        !std::ranges::all_of(layer.input.parts, is_input)) {
      return std::nullopt;
    }
    std::vector<float> scale = channel_scales(graph_, layer.input);
    std::vector<float> origin;
    for (const auto [c, zero] : std::views::enumerate(channel_zeros(graph_, layer.input))) {
      scale[c] *= entry(tail.gain, c, 1);
      origin.push_back(static_cast<float>(zero) - entry(tail.shift, c, 0) / scale[c]);
    }
    const std::optional<Quantization> result = with_origins(std::move(scale), std::move(origin));
    return can_have(graph_, layer.output, result) ? result : std::nullopt;
  }

  Quantization choose(const Layer& layer, Spans reach) const {
    const Value& output = graph_.values[layer.output];
    if (statistics_ == nullptr && std::holds_alternative<Conv>(layer.op)) {
      std::ranges::fill(reach, hull(reach));  // One scale lets the readers keep their own weights.
    }
    if (statistics_ != nullptr && demands_[layer.output].exposed && selection_gain(graph_, layer)) {
      return choose_quantization(Demand::covering(reach), reach, output.bytes);
    }
    return choose(layer.output, reach);
  }

  Quantization choose(ValueId id, const Spans& reach) const {
    const int32_t bytes = graph_.values[id].bytes;
    if (statistics_ != nullptr) return choose_quantization(demands_[id], reach, bytes);
    const Spans spans = timing_only_ ? Spans(reach.size(), kAnySpan) : reach;
    return choose_quantization(Demand::covering(spans), reach, bytes);
  }

  /// Sets a value's quantization, with one scale for all phases of a channel that a Resample reads.
  void assign(ValueId id, Quantization quantization) {
    std::vector<float>& scale = quantization.scale;
    for (bool raised = true; std::exchange(raised, false);) {
      for (const Layer& reader : graph_.layers) {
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

  SumFormat sum_format(Layer& layer) const {
    auto* conv = std::get_if<Conv>(&layer.op);
    if (conv != nullptr && !timing_only_)
      return quantize_weights(graph_, layer, channel_statistics(layer.input));
    const int64_t channels = graph_.values[layer.output].extent.channels;
    SumFormat format{.unit = channel_scales(graph_, layer.input), .shift = layer.tail.shift};
    format.unit.resize(channels, format.unit[0]);
    format.shift.resize(channels);
    for (int64_t c = 0; c < channels; ++c) format.unit[c] *= entry(layer.tail.gain, c, 1);
    if (conv != nullptr) {
      format.bias.resize(channels);
      conv->weights = std::vector<float>();
    }
    return format;
  }

  std::vector<ChannelStatistics> channel_statistics(const Operand& operand) const {
    std::vector<ChannelStatistics> result;
    for (const auto [value, channel] : channel_sources(operand)) {
      const bool known = statistics_ != nullptr && !(*statistics_)[value].channels.empty();
      result.push_back(known ? (*statistics_)[value].channels[channel] : ChannelStatistics{});
    }
    return result;
  }

  Graph& graph_;
  bool timing_only_;
  Curve::Sessions& sessions_;
  const std::vector<ValueStatistics>* statistics_ = nullptr;
  std::vector<Demand> demands_;
  mutable bool warned_ = false;
};

}  // namespace

bool needs_calibration(const Network& network) { return knowledge(network) == Knowledge::kUnknown; }

std::optional<Reference> quantize(Network& network, Samples* samples) {
  const Knowledge known = knowledge(network);
  network.timing_only |= samples == nullptr && known == Knowledge::kUnknown;
  for (Graph* graph : graphs(network)) {
    give_bytes_scales(*graph);
    gather_phases(*graph);
  }
  std::optional<Calibration> calibration;
  if (samples != nullptr && known != Knowledge::kBounded && !network.timing_only) {
    calibration = calibrate(network, *samples);
  }
  Curve::Sessions sessions;
  auto all = graphs(network);
  for (Graph* graph : all) {
    GraphQuantizer(*graph, calibration ? &*calibration : nullptr, network.timing_only, sessions)
        .run(graph == all.back());
  }
  if (!calibration) return std::nullopt;
  return std::move(calibration->reference);
}

}  // namespace cimc::inline frontend
