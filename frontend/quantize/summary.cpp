#include "frontend/quantize/summary.h"

#include <hwy/highway.h>

#include <algorithm>

namespace cimc::inline frontend {
namespace {

// The vectors that every CPU has, so that the choice of the simulator's kernels changes no sum.
namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::Full128<float> kFloats;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

/// Sums in float stay accurate over this many elements.
constexpr int64_t kRun = 4096;

/// Adds the elements to `mean` and their squares to `power`.
Summary accumulate(Summary totals, std::span<const float> run) {
  auto low = hn::Set(kFloats, totals.span.low);
  auto high = hn::Set(kFloats, totals.span.high);
  auto sum = hn::Zero(kFloats);
  auto squares = hn::Zero(kFloats);
  // Two vectors a turn halve the chains of dependent steps.
  for (; run.size() >= 2 * kLanes; run = run.subspan(2 * kLanes)) {
    const auto a = hn::LoadU(kFloats, run.data());
    const auto b = hn::LoadU(kFloats, &run[kLanes]);
    low = hn::Min(low, hn::Min(a, b));
    high = hn::Max(high, hn::Max(a, b));
    sum += a + b;
    squares += a * a + b * b;
  }
  totals.span = {hn::ReduceMin(kFloats, low), hn::ReduceMax(kFloats, high)};
  totals.mean += hn::ReduceSum(kFloats, sum);
  totals.power += hn::ReduceSum(kFloats, squares);
  for (const float x : run) {
    totals.span = hull(totals.span, {x, x});
    totals.mean += x;
    totals.power += x * x;
  }
  return totals;
}

}  // namespace

std::vector<Summary> summarize(std::span<const float> elements, const Extent& extent) {
  const int64_t pixels = extent.rows * extent.cols;
  std::vector<Summary> channels(extent.channels);
  for (int64_t image = 0; image < extent.images; ++image) {
    for (Summary& channel : channels) {
      for (int64_t at = 0; at < pixels; at += kRun) {
        channel = accumulate(channel, elements.subspan(at, std::min(kRun, pixels - at)));
      }
      elements = elements.subspan(pixels);
    }
  }
  for (Summary& channel : channels) {
    channel.mean /= static_cast<double>(extent.images * pixels);
    channel.power /= static_cast<double>(extent.images * pixels);
  }
  return channels;
}

}  // namespace cimc::inline frontend
