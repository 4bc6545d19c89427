#pragma once

// Small helpers for numbers that come one to a channel.

#include <algorithm>
#include <vector>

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
