#include "frontend/lower/tail.h"

#include <algorithm>
#include <cmath>

namespace cimc::inline frontend::importer {
namespace {

bool all_equal(std::span<const float> numbers, float value) {
  return std::ranges::all_of(numbers, [&](float number) { return number == value; });
}

bool clamps(const FloatEpilogue& tail) {
  return std::isfinite(tail.low) || std::isfinite(tail.high);
}

/// terms = terms * gain + shift, where an empty vector is all `neutral`, before and after.
void transform(std::vector<float>& terms, float neutral, std::span<const float> gain,
               std::span<const float> shift = {}) {
  terms.resize(gain.size(), neutral);
  for (size_t i = 0; i < terms.size(); ++i) {
    terms[i] = terms[i] * gain[i] + (shift.empty() ? 0 : shift[i]);
  }
  if (all_equal(terms, neutral)) terms.clear();
}

}  // namespace

bool can_combine(const DraftLayer& layer) {
  const FloatEpilogue& tail = layer.layer.epilogue;
  return tail.combine == Combine::kNone && tail.slope.empty() && !clamps(tail) &&
         layer.function.empty();
}

bool append_affine(DraftLayer& layer, std::span<const float> gain, std::span<const float> shift) {
  const bool shifts = !all_equal(shift, 0);
  if (all_equal(gain, 1) && !shifts) return true;
  FloatEpilogue& tail = layer.layer.epilogue;
  const bool keeps_signs = std::ranges::min(gain) > 0;
  const bool is_uniform = all_equal(gain, gain[0]) && all_equal(shift, shift[0]);
  const bool is_product = tail.combine == Combine::kMul || tail.combine == Combine::kDiv;
  const bool is_extreme = tail.combine == Combine::kMin || tail.combine == Combine::kMax;
  // A gain leaves the bounds of a Relu where they are, even if it differs by channel.
  const bool keeps_bounds = !shifts && tail.low == 0 && std::isinf(tail.high);
  if (!layer.function.empty() || is_extreme || (is_product && shifts) ||
      (!tail.slope.empty() && (shifts || !keeps_signs)) ||
      (clamps(tail) && !(keeps_signs && (is_uniform || keeps_bounds)))) {
    return false;
  }
  transform(tail.gain, 1, gain);
  transform(tail.shift, 0, gain, shift);
  if (tail.combine == Combine::kAdd) {
    transform(tail.operand_gain, 1, gain);
    transform(tail.operand_shift, 0, gain);
  }
  if (clamps(tail)) {
    tail.low = tail.low * gain[0] + shift[0];
    tail.high = tail.high * gain[0] + shift[0];
  }
  return true;
}

bool append_combine(DraftLayer& layer, Combine combine, Channels operand, float operand_gain) {
  if (!can_combine(layer)) return false;
  layer.layer.epilogue.combine = combine;
  if (operand_gain != 1) layer.layer.epilogue.operand_gain.assign(operand.size(), operand_gain);
  layer.operand = std::move(operand);
  return true;
}

bool append_slope(DraftLayer& layer, std::vector<float> slope) {
  FloatEpilogue& tail = layer.layer.epilogue;
  if (!tail.slope.empty() || clamps(tail) || !layer.function.empty()) return false;
  tail.slope = std::move(slope);
  return true;
}

bool append_clamp(DraftLayer& layer, float low, float high) {
  if (!layer.function.empty()) return false;
  FloatEpilogue& tail = layer.layer.epilogue;
  tail.low = std::min(std::max(tail.low, low), high);
  tail.high = std::min(std::max(tail.high, low), high);
  return true;
}

}  // namespace cimc::inline frontend::importer
