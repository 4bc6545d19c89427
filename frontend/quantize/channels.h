#pragma once

// Small helpers for numbers that come one to a channel.

#include <algorithm>
#include <vector>

#include "frontend/float_graph.h"
#include "ir/graph.h"

namespace cimc::inline frontend {

/// Where a channel of an operand comes from.
struct ChannelSource {
  ValueId value = 0;
  int64_t channel = 0;
};

inline std::vector<ChannelSource> channel_sources(const Operand& operand) {
  std::vector<ChannelSource> sources;
  for (const Part& part : operand.parts) {
    for (int64_t i = 0; i < part.count; ++i) {
      sources.push_back({part.value, part.first + i * part.step});
    }
  }
  return sources;
}

inline std::vector<float> channel_scales(const Graph& graph, const Operand& operand) {
  std::vector<float> scales;
  for (const auto [value, channel] : channel_sources(operand)) {
    scales.push_back(graph.values[value].quantization.scale[channel]);
  }
  return scales;
}

inline std::vector<int32_t> channel_zeros(const Graph& graph, const Operand& operand) {
  std::vector<int32_t> zeros;
  for (const auto [value, channel] : channel_sources(operand)) {
    zeros.push_back(graph.values[value].quantization.zero_of(channel));
  }
  return zeros;
}

inline std::vector<double> channel_offsets(const Graph& graph, const Operand& operand) {
  std::vector<double> offsets;
  for (const auto [value, channel] : channel_sources(operand)) {
    offsets.push_back(graph.values[value].quantization.offset_of(channel));
  }
  return offsets;
}

inline bool reads(const Operand& operand, ValueId id) {
  return std::ranges::contains(operand.parts, id, &Part::value);
}

inline bool has_phases(const FloatLayer& layer) {
  const auto* resample = std::get_if<Resample>(&layer.op);
  return resample != nullptr && resample->phases > 1;
}

inline bool reads_one_value(const FloatLayer& layer) {
  const auto& parts = layer.input.parts;
  return std::ranges::count(parts, parts[0].value, &Part::value) == std::ssize(parts);
}

constexpr int32_t largest_code(int32_t bytes) { return (1 << (8 * bytes)) - 1; }

/// An entry of a vector that is left empty where it would hold nothing but `neutral`.
inline float entry(const std::vector<float>& numbers, int64_t channel, float neutral) {
  return numbers.empty() ? neutral : numbers[channel];
}

constexpr double square(double x) { return x * x; }

inline bool all_are(const auto& numbers, auto number) {
  return std::ranges::all_of(numbers, [&](auto other) { return other == number; });
}

inline bool is_uniform(const auto& numbers) {
  return numbers.empty() || all_are(numbers, numbers[0]);
}

}  // namespace cimc::inline frontend
