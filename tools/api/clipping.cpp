#include "tools/api/clipping.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "support/log.h"
#include "support/text.h"

namespace cimc::inline tools {
namespace {

/// The least and the greatest value that any channel's codes stand for.
std::pair<float, float> coded_range(const Edge& edge) {
  const Quantization& codes = edge.quantization;
  const float top = std::ldexp(1.0F, 8 * edge.bytes) - 1;
  float low = INFINITY, high = -INFINITY;
  for (size_t c = 0; c < codes.scale.size(); ++c) {
    const float zero = codes.origin.empty() ? static_cast<float>(codes.zero) : codes.origin[c];
    low = std::min(low, (0 - zero) * codes.scale[c]);
    high = std::max(high, (top - zero) * codes.scale[c]);
  }
  return {low, high};
}

/// Calibration leaves out the values that the model would clamp before any weights meet them.
bool clamps_an_input(const DebugInfo& debug) {
  const auto clamps = [](auto op) {
    constexpr std::string_view kClamps[] = {"Relu", "Clip", "Max", "Min"};
    return std::ranges::contains(kClamps, std::string_view(op));
  };
  std::set<int64_t> before_weights;
  for (const auto& [i, layer] : std::views::enumerate(debug.layers)) {
    const auto is_early = [&](int64_t source) { return before_weights.contains(source); };
    if (layer.macs > 0 || !std::ranges::all_of(layer.sources, is_early)) continue;
    if (std::ranges::any_of(std::views::split(layer.kind, '+'), clamps)) return true;
    before_weights.insert(i);
  }
  return false;
}

}  // namespace

ClippingMeter::ClippingMeter(const Program& program) {
  if (clamps_an_input(program.debug)) return;
  for (const auto& step : program.steps) {
    const auto* segment = std::get_if<Segment>(&step);
    if (segment == nullptr) continue;
    for (const Binding& binding : segment->inputs) {
      const auto input =
          std::ranges::find(program.inputs, binding.edge.tensor.name, &TensorInfo::name);
      if (input == program.inputs.end() || !is_float(input->type)) continue;
      const auto [low, high] = coded_range(binding.edge);
      inputs_.push_back({input->name, low, high});
    }
  }
}

void ClippingMeter::add(const Tensors& sample) {
  for (Input& input : inputs_) add(input, sample.at(input.name));
  ++samples_;
}

void ClippingMeter::add(Input& input, const Tensor& tensor) const {
  if (tensor.type != DType::kFloat32) return add(input, cast(tensor, DType::kFloat32));
  // Sound data may pass the range often but barely, or far but seldom.
  constexpr double kLargeShare = 0.05;
  const float far = (input.high - input.low) / 2, rounding = (input.high - input.low) / 510;
  const float low = input.low - rounding, high = input.high + rounding;
  const std::span<const float> values = tensor.as<float>();
  const auto clipped = std::ranges::count_if(values, [=](float x) { return x < low || x > high; });
  input.values += std::ssize(values);
  input.clipped_values += clipped;
  if (clipped == 0 || static_cast<double>(clipped) < kLargeShare * values.size()) return;
  const auto [least, most] = std::ranges::minmax(values);
  if (least > input.low - far && most < input.high + far) return;
  if (input.clipped_samples++ == 0) input.first_clipped = samples_;
  input.least = std::min(input.least, least);
  input.most = std::max(input.most, most);
}

void ClippingMeter::warn() const {
  for (const Input& input : inputs_) {
    if (input.clipped_samples == 0) continue;
    log_warning(fmt::format(
        "input '{}': {:.3g}% of the data is clipped, as {} of {} (first sample {}) span {:.3g} to "
        "{:.3g} and the calibrated range is {:.3g} to {:.3g}; scale the data as the calibration "
        "data was",
        input.name, 100.0 * input.clipped_values / input.values, input.clipped_samples,
        counted(samples_, "sample"), input.first_clipped, input.least, input.most, input.low,
        input.high));
  }
}

}  // namespace cimc::inline tools
