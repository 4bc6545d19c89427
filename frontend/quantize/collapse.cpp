#include "frontend/quantize/collapse.h"

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>
#include <set>

#include "frontend/export/model_writer.h"
#include "frontend/quantize/channels.h"
#include "frontend/quantize/probed_session.h"

namespace cimc::inline frontend {
namespace {

/// A Conv whose estimate is above this is far from a collapse, and is not run a second time.
constexpr double kSafeDecibels = 25;
/// The estimate takes about this many of its rows.
constexpr int64_t kSampledRows = 32;

/// The sum of a value's channels' variances, or of their powers where the samples show no variance.
double variation(const FloatGraph& graph, const GraphStatistics& statistics, ValueId id) {
  double variance = 0, power = 0;
  for (const ChannelStatistics& channel : statistics.values[id].channels) {
    variance += channel.variance;
    power += channel.variance + square(channel.mean);
  }
  const bool shown = shows_variation(graph.values[id].extent, statistics.samples);
  return shown && variance > kConstantVariance * power ? variance : power;
}

/// Through a sum of products, rounding errors add up as their variances do.
bool is_surely_safe(const FloatLayer& layer, const Graph& quantized, double variation) {
  const auto* conv = std::get_if<FloatConv>(&layer.op);
  const FloatEpilogue& epilogue = layer.epilogue;
  if (conv == nullptr || !epilogue.function.empty() || epilogue.combine == Combine::kMul ||
      epilogue.combine == Combine::kDiv) {
    return false;
  }
  const std::vector<float> scales = channel_scales(quantized, layer.input);
  const int64_t outputs = quantized.values[layer.output].extent.channels;
  const int64_t taps = conv->y.kernel * conv->x.kernel,
                length = std::ssize(conv->weights) / outputs;
  const int64_t stride = ceil_div(outputs, kSampledRows);
  double noise = 0;
  for (int64_t o = 0; o < outputs; o += stride) {
    const int64_t first = o / (outputs / conv->groups) * (length / taps);
    double row = 0;
    for (int64_t c = 0; c < length / taps; ++c) {
      for (const float w : std::span(conv->weights).subspan(o * length + c * taps, taps)) {
        row += square(w * scales[first + c]);
      }
    }
    noise += row * square(entry(epilogue.gain, o, 1)) * static_cast<double>(stride);
  }
  for (const auto [c, scale] : std::views::enumerate(channel_scales(quantized, layer.operand))) {
    noise += square(scale * entry(epilogue.operand_gain, c, 1));
  }
  return to_decibels(variation, noise / 12) > kSafeDecibels;
}

/// Describes the reader behind each probe and each output, by following the network's links.
class Readers {
 public:
  explicit Readers(const FloatNetwork& network) {
    for (const auto& [step, work] : std::views::enumerate(network.steps)) {
      if (const auto* graph = std::get_if<FloatGraph>(&work)) {
        add(step, *graph);
      } else {
        add(model_links(std::get<HostStep>(work).model));
      }
    }
    // What only outputs come after is at the far edge.
    for (size_t step = network.steps.size(); step-- > 0;) {
      const auto* graph = std::get_if<FloatGraph>(&network.steps[step]);
      if (graph == nullptr) continue;
      mark_last_layers(step, *graph);
      if (std::ranges::any_of(graph->layers, &FloatLayer::has_weights)) break;
    }
  }

  const RoundingLoss& maker_of(ValueRef value) const { return makers_.at(value); }

  RoundingLoss of_output(const TensorInfo& output) const {
    const auto found = sources_.find(output.name);
    return {.reader = output.name,
            .values = found == sources_.end() ? std::vector<ValueRef>{} : found->second,
            .at_edge = true,
            .discrete = !is_float(output.type)};
  }

 private:
  void add(size_t step, const FloatGraph& graph) {
    for (const Port& port : graph.inputs) {
      const std::vector<ValueRef>& sources = sources_[port.edge.tensor.name];
      makers_[{step, port.value}] = {
          .reader = port.edge.tensor.name, .values = sources, .at_edge = !follows_weights(sources)};
      if (follows_weights(sources)) after_weights_.insert({step, port.value});
    }
    for (const FloatLayer& layer : graph.layers) {
      std::set<ValueRef> read;
      for (const Operand* operand : {&layer.input, &layer.operand}) {
        for (const Part& part : operand->parts) read.insert({step, part.value});
      }
      RoundingLoss& loss = makers_[{step, layer.output}];
      loss = {.reader = layer.name, .layer = &layer, .values = {std::from_range, read}};
      loss.at_edge = !follows_weights(loss.values);
      if (!loss.at_edge || layer.has_weights()) after_weights_.insert({step, layer.output});
    }
    for (const Port& port : graph.outputs) sources_[port.edge.tensor.name] = {{step, port.value}};
  }

  void add(const ModelLinks& host) {
    std::set<ValueRef> read;
    for (const std::string& name : host.inputs) read.insert_range(sources_[name]);
    for (const std::string& name : host.outputs) sources_[name] = {std::from_range, read};
  }

  void mark_last_layers(size_t step, const FloatGraph& graph) {
    std::vector<bool> before_weights(graph.values.size());
    for (const FloatLayer& layer : graph.layers | std::views::reverse) {
      RoundingLoss& loss = makers_[{step, layer.output}];
      loss.at_edge |= !before_weights[layer.output];
      if (!before_weights[layer.output] && !layer.has_weights()) continue;
      for (const ValueRef read : loss.values) before_weights[read.value] = true;
    }
    for (const Port& port : graph.inputs) {
      makers_[{step, port.value}].at_edge |= !before_weights[port.value];
    }
  }

  bool follows_weights(const std::vector<ValueRef>& values) const {
    return std::ranges::any_of(values,
                               [&](ValueRef value) { return after_weights_.contains(value); });
  }

  std::map<ValueRef, RoundingLoss> makers_;
  std::map<std::string, std::vector<ValueRef>> sources_;  // The codes behind each named tensor.
  std::set<ValueRef> after_weights_;
};

}  // namespace

std::vector<RoundingLoss> measure_rounding(const FloatNetwork& network, const Network& quantized,
                                           const Calibration& calibration,
                                           const References& references) {
  const auto variation_of = [&](ValueRef ref) {
    return variation(graph_at(network, ref.step), calibration.steps[ref.step], ref.value);
  };
  std::set<ValueRef> doubtful, safe;
  for (size_t step = 0; step < network.steps.size(); ++step) {
    if (!std::holds_alternative<FloatGraph>(network.steps[step])) continue;
    for (const FloatLayer& layer : graph_at(network, step).layers) {
      const ValueRef result{step, layer.output};
      const bool is_safe = is_surely_safe(layer, graph_at(quantized, step), variation_of(result));
      (is_safe ? safe : doubtful).insert(result);
    }
  }

  const ProbedSession session(network, rounding_model(network, quantized, doubtful),
                              /*optimize=*/false);
  std::vector<double> noise(session.subjects().size());
  std::vector<Tensors> outputs;
  for (const Tensors& inputs : references.inputs) {
    ProbedSession::Result result = session.run(inputs);
    for (auto [sum, errors] : std::views::zip(noise, result.summaries)) {
      for (const Summary& channel : errors) sum += channel.power / std::ssize(references.inputs);
    }
    outputs.push_back(std::move(result.outputs));
  }

  const Readers readers(network);
  std::vector<RoundingLoss> losses;
  for (const auto& [subject, sum] : std::views::zip(session.subjects(), noise)) {
    losses.push_back(readers.maker_of(subject.value));
    losses.back().decibels = to_decibels(variation_of(subject.value), sum);
  }
  for (const ValueRef result : safe) {
    losses.push_back(readers.maker_of(result));
    losses.back().decibels = std::numeric_limits<double>::infinity();
  }
  for (const auto& [output, found] :
       std::views::zip(network.outputs, references.meter.compare(references.outputs, outputs))) {
    losses.push_back(readers.of_output(output));
    losses.back().decibels = found.variation_db;
  }
  std::erase_if(losses, [](const RoundingLoss& loss) { return loss.values.empty(); });
  std::ranges::stable_sort(losses, {}, &RoundingLoss::decibels);
  return losses;
}

}  // namespace cimc::inline frontend
