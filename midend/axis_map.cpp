#include "midend/axis_map.h"

#include <algorithm>
#include <cstdlib>
#include <span>

namespace cimc::inline midend {

AxisMap::AxisMap(Window window, int64_t inputs, int64_t outputs)
    : window_(window), inputs_(inputs), outputs_(outputs) {}

AxisMap::AxisMap(const Taps& taps, int64_t inputs)
    : inputs_(inputs), outputs_(std::ssize(taps.index) / taps.taps) {
  for (int64_t o = 0; o < outputs_; ++o) {
    const auto [first, last] =
        std::ranges::minmax(std::span(taps.index).subspan(o * taps.taps, taps.taps));
    if (o > 0) {
      longest_jump_ = std::max(longest_jump_, std::abs(first - spans_.back().begin));
    }
    spans_.push_back({first, last + 1});
    widest_ = std::max(widest_, spans_.back().size());
  }
  envelope_ = spans_;
  for (int64_t o = 1; o < outputs_; ++o) {
    envelope_[o].end = std::max(envelope_[o].end, envelope_[o - 1].end);
    const int64_t back = outputs_ - 1 - o;
    envelope_[back].begin = std::min(envelope_[back].begin, envelope_[back + 1].begin);
  }
}

Range AxisMap::inputs(Range out) const {
  Range all;
  if (out.empty()) return all;
  if (spans_.empty()) all = intersect(footprint(out, window_), {0, inputs_});
  for (int64_t o = out.begin; o < out.end && !spans_.empty(); ++o) all = hull(all, spans_[o]);
  return all.empty() ? Range{} : all;
}

int64_t AxisMap::reach(int64_t count) const {
  count = std::min(count, outputs_);
  if (spans_.empty()) return std::min(inputs_, footprint({0, count}, window_).size());
  int64_t most = 0;
  for (int64_t o = 0; o + count <= outputs_; ++o) {
    most = std::max(most, envelope_[o + count - 1].end - envelope_[o].begin);
  }
  return std::min(most, (count - 1) * longest_jump_ + widest_);
}

int64_t AxisMap::ready(int64_t inputs) const {
  if (inputs >= inputs_) return outputs_;
  if (!spans_.empty()) {
    return std::ranges::upper_bound(envelope_, inputs, {}, &Range::end) - envelope_.begin();
  }
  const int64_t beyond_first = inputs + window_.pad_before - window_.span();
  return beyond_first < 0 ? 0 : std::min(outputs_, beyond_first / window_.stride + 1);
}

int64_t AxisMap::first_needed(int64_t output) const {
  if (output >= outputs_) return inputs_;
  if (!spans_.empty()) return envelope_[output].begin;
  return std::clamp<int64_t>(output * window_.stride - window_.pad_before, 0, inputs_);
}

int64_t AxisMap::needed_end(int64_t output) const {
  if (output == 0) return 0;
  if (!spans_.empty()) return envelope_[output - 1].end;
  return std::clamp<int64_t>(footprint({0, output}, window_).end, 0, inputs_);
}

}  // namespace cimc::inline midend
