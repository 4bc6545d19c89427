#include "frontend/quantize/kept_samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "frontend/quantize/calibrate.h"
#include "frontend/quantize/channels.h"
#include "support/log.h"

namespace cimc::inline frontend {
namespace {

/// Samples are kept up to this size or count, and at least until there are enough.
constexpr int64_t kMostBytes = int64_t{32} << 20, kMostSamples = 1024;
/// A run of the quantized model costs several of the float one, so one sample in 32 is held out.
/// Up to a quarter are where that is still quick: while their values have this many elements.
constexpr int64_t kSamplesForEach = 32, kLeastSamplesForEach = 4, kQuickElements = 1 << 21;

}  // namespace

KeptSamples::KeptSamples(Samples& source) : source_(source) {
  int64_t bytes = 0;
  while ((waiting_ = read())) {
    for (const auto& [name, tensor] : *waiting_) bytes += std::ssize(tensor.bytes);
    const int64_t count = std::ssize(kept_);
    if (count >= kMostSamples || (count >= kEnoughSamples && bytes > kMostBytes)) break;
    kept_.push_back(*std::move(waiting_));
  }
}

KeptSamples::Split KeptSamples::split(const FloatNetwork& network) const {
  const int64_t count = std::ssize(kept_);
  if (count == 1) return {.examined = 1};
  int64_t elements = 1;
  for (const FloatGraph& graph : graphs_of(network)) {
    for (const FloatValue& value : graph.values) elements += value.extent.size();
  }
  const int64_t quick = std::min(kQuickElements / elements, count);
  const int64_t held_out = std::max(
      {int64_t{1}, count / kSamplesForEach, std::min(quick, count / kLeastSamplesForEach)});
  return {held_out, std::max(held_out, quick)};
}

std::optional<Tensors> KeptSamples::next() {
  return waiting_ ? std::exchange(waiting_, read()) : std::nullopt;
}

std::optional<Tensors> KeptSamples::read() {
  std::optional<Tensors> sample = source_.next();
  if (!sample || kept_.empty()) return sample;
  for (const auto& [name, first] : kept_.front()) {
    if (sample->at(name).bytes != first.bytes) varied_.insert(name);
  }
  return sample;
}

/// An integer input that never changes may be a mask, so it passes if another input varies.
void KeptSamples::warn_of_constant_data() const {
  bool named = false;
  for (const auto& [name, tensor] : kept_.front()) {
    const bool may_be_mask = !is_float(tensor.type) && !varied_.empty();
    if (varied_.contains(name) || tensor.bytes.empty() || may_be_mask) continue;
    const Tensor floats = cast(tensor, DType::kFloat32);
    const std::span<const float> elements = floats.as<float>();
    if (!is_uniform(elements)) continue;
    log_warning(
        fmt::format("input '{}' is {} throughout the calibration data, so the scales will "
                    "suit no other; give real samples, or --timing-only",
                    name, elements[0]));
    named = true;
  }
  if (!named && varied_.empty() && kept_.size() > 1) {
    log_warning(
        fmt::format("all {} calibration samples are the same; give varied ones", kept_.size()));
  }
}

}  // namespace cimc::inline frontend
