#include "frontend/lower/fusion.h"

#include <algorithm>
#include <cmath>

namespace cimc::inline frontend::importer {
namespace {

bool all_equal(std::span<const float> numbers, float value) {
  return std::ranges::all_of(numbers, [&](float number) { return number == value; });
}

bool clamps(const FloatEpilogue& epilogue) {
  return std::isfinite(epilogue.low) || std::isfinite(epilogue.high);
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

bool can_combine(const PendingLayer& layer) {
  const FloatEpilogue& epilogue = layer.layer.epilogue;
  return epilogue.combine == Combine::kNone && epilogue.slope.empty() && !clamps(epilogue) &&
         layer.function.empty();
}

bool append_affine(PendingLayer& layer, std::span<const float> gain, std::span<const float> shift) {
  const bool shifts = !all_equal(shift, 0);
  if (all_equal(gain, 1) && !shifts) return true;
  FloatEpilogue& epilogue = layer.layer.epilogue;
  const bool keeps_signs = std::ranges::min(gain) > 0;
  const bool is_uniform = all_equal(gain, gain[0]) && all_equal(shift, shift[0]);
  const bool is_product = epilogue.combine == Combine::kMul || epilogue.combine == Combine::kDiv;
  const bool is_extreme = epilogue.combine == Combine::kMin || epilogue.combine == Combine::kMax;
  // A gain leaves the bounds of a Relu where they are, even if it differs by channel.
  const bool keeps_bounds = !shifts && epilogue.low == 0 && std::isinf(epilogue.high);
  if (!layer.function.empty() || is_extreme || (is_product && shifts) ||
      (!epilogue.slope.empty() && (shifts || !keeps_signs)) ||
      (clamps(epilogue) && !(keeps_signs && (is_uniform || keeps_bounds)))) {
    return false;
  }
  transform(epilogue.gain, 1, gain);
  transform(epilogue.shift, 0, gain, shift);
  if (epilogue.combine == Combine::kAdd) {
    transform(epilogue.operand_gain, 1, gain);
    transform(epilogue.operand_shift, 0, gain);
  }
  if (clamps(epilogue)) {
    epilogue.low = epilogue.low * gain[0] + shift[0];
    epilogue.high = epilogue.high * gain[0] + shift[0];
  }
  return true;
}

bool append_combine(PendingLayer& layer, Combine combine, Channels operand, float operand_gain) {
  if (!can_combine(layer)) return false;
  layer.layer.epilogue.combine = combine;
  if (operand_gain != 1) layer.layer.epilogue.operand_gain.assign(operand.size(), operand_gain);
  layer.operand = std::move(operand);
  return true;
}

bool append_slope(PendingLayer& layer, std::vector<float> slope) {
  FloatEpilogue& epilogue = layer.layer.epilogue;
  if (!epilogue.slope.empty() || clamps(epilogue) || !layer.function.empty()) return false;
  epilogue.slope = std::move(slope);
  return true;
}

bool append_clamp(PendingLayer& layer, float low, float high) {
  if (!layer.function.empty()) return false;
  FloatEpilogue& epilogue = layer.layer.epilogue;
  epilogue.low = std::min(std::max(epilogue.low, low), high);
  epilogue.high = std::min(std::max(epilogue.high, low), high);
  return true;
}

}  // namespace cimc::inline frontend::importer
