#include "frontend/quantize/remedies.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "frontend/quantize/channels.h"

namespace cimc::inline frontend {
namespace {

void send_to_host(HostNodes& nodes, const FloatLayer& layer, const std::string& reason) {
  for (const std::string& name : layer.light_nodes) nodes.try_emplace(name, reason);
}

/// Has the host make the value, as far as it is made without weights.
void make_on_host(HostNodes& nodes, const FloatGraph& graph, ValueId id,
                  const std::string& reason) {
  const auto maker = std::ranges::find(graph.layers, id, &FloatLayer::output);
  if (maker == graph.layers.end()) return;
  send_to_host(nodes, *maker, reason);
  if (maker->kind != "Copy") return;
  for (const Part& part : maker->input.parts) make_on_host(nodes, graph, part.value, reason);
}

bool has_offset(const Quantization& quantization) {
  return std::ranges::any_of(std::views::iota(0Z, std::ssize(quantization.origin)), [&](int64_t c) {
    return std::abs(quantization.offset_of(c)) > quantization.scale[c];
  });
}

}  // namespace

void add_remedy(Remedies& remedies, const RoundingLoss& loss, const FloatNetwork& network,
                const Network& quantized) {
  bool widens = false;
  for (const auto [step, id] : loss.values) {
    const FloatGraph& graph = graph_at(network, step);
    if (loss.layer != nullptr || graph_at(quantized, step).values[id].bytes == 2 ||
        !can_widen(graph, id)) {
      continue;
    }
    remedies.wide.insert(graph.values[id].name);
    widens = true;
  }
  if (widens) return;

  const std::string reason = fmt::format("rounding left '{}' with {:.0f} dB, so it stays in float",
                                         loss.reader, loss.decibels);
  if (loss.layer != nullptr) send_to_host(remedies.on_host, *loss.layer, reason);
  for (const auto [step, id] : loss.values) {
    // The arrays need codes, wherever those are made.
    if (loss.layer != nullptr && loss.layer->has_weights() && reads(loss.layer->input, id))
      continue;
    make_on_host(remedies.on_host, graph_at(network, step), id, reason);
  }
}

void add_remedy_for_swamping(Remedies& remedies, const RoundingLoss& loss) {
  if (!loss.at_edge || loss.layer == nullptr || loss.layer->epilogue.combine == Combine::kNone)
    return;
  send_to_host(
      remedies.on_host, *loss.layer,
      fmt::format("one operand of '{}' swamps the other, so it stays in float", loss.reader));
}

void add_remedy_for_infinity(Remedies& remedies, std::span<const ValueRef> values,
                             const FloatNetwork& network) {
  for (const auto [step, id] : values) {
    const FloatGraph& graph = graph_at(network, step);
    const std::string reason =
        fmt::format("'{}' holds infinity, which has no code", graph.values[id].name);
    make_on_host(remedies.on_host, graph, id, reason);
    for (const FloatLayer& layer : graph.layers) {
      if (reads(layer.input, id) || reads(layer.operand, id)) {
        send_to_host(remedies.on_host, layer, reason);
      }
    }
  }
}

std::vector<Remedy> describe(const Remedies& remedies, const Network& network) {
  std::vector<Remedy> done;
  for (const auto& step : network.steps) {
    if (const auto* host = std::get_if<HostStep>(&step)) {
      for (const HostOp& op : host->ops) {
        if (remedies.on_host.contains(op.node)) done.push_back({op.node, "float on the host"});
      }
      continue;
    }
    for (const Value& value : std::get<Graph>(step).values) {
      if (has_offset(value.quantization)) done.push_back({value.name, "codes from an offset"});
      if (value.bytes == 2 && remedies.wide.contains(value.name)) {
        done.push_back({value.name, "16-bit codes"});
      }
    }
  }
  return done;
}

}  // namespace cimc::inline frontend
