#include "frontend/quantize/summary.h"

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>

namespace cimc::inline frontend {
namespace {

// The vectors that every CPU has, so that the choice of the simulator's kernels changes no sum.
namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::Full128<float> kFloats;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

/// Sums in float stay accurate over this many elements.
constexpr int64_t kRun = 4096;

/// Sums about the first element, so that an offset takes no digits from the variance.
void accumulate(Summary& totals, std::span<const float> run, double weight) {
  const float pivot = run[0];
  const auto count = static_cast<double>(run.size());
  const std::span<const float> whole = run;
  const auto pivots = hn::Set(kFloats, pivot);
  auto low = hn::Set(kFloats, totals.span.low);
  auto high = hn::Set(kFloats, totals.span.high);
  auto sums = hn::Zero(kFloats);
  auto powers = hn::Zero(kFloats);
  // Two vectors a turn halve the chains of dependent steps.
  for (; run.size() >= 2 * kLanes; run = run.subspan(2 * kLanes)) {
    auto a = hn::LoadU(kFloats, run.data());
    auto b = hn::LoadU(kFloats, &run[kLanes]);
    low = hn::Min(low, hn::Min(a, b));
    high = hn::Max(high, hn::Max(a, b));
    a -= pivots;
    b -= pivots;
    sums += a + b;
    powers += a * a + b * b;
  }
  totals.span = {hn::ReduceMin(kFloats, low), hn::ReduceMax(kFloats, high)};
  double sum = hn::ReduceSum(kFloats, sums), squares = hn::ReduceSum(kFloats, powers);
  if (std::isinf(squares)) {  // They overflow a float, so all of them are summed here.
    sum = squares = 0;
    run = whole;
  }
  for (const float x : run) {
    totals.span = hull(totals.span, {x, x});
    const double difference = x - pivot;
    sum += difference;
    squares += difference * difference;
  }
  totals.mean += weight * (sum + count * pivot);
  totals.power += weight * (squares + pivot * (2 * sum + count * pivot));
}

}  // namespace

void summarize(std::span<const float> elements, const Extent& extent, Range rows, int64_t pixels,
               std::span<Summary> channels) {
  const int64_t end = rows.end * extent.cols;
  const double weight = 1 / static_cast<double>(pixels);
  for (int64_t image = 0; image < extent.images; ++image) {
    for (Summary& channel : channels) {
      for (int64_t at = rows.begin * extent.cols; at < end; at += kRun) {
        accumulate(channel, elements.subspan(at, std::min(kRun, end - at)), weight);
      }
      elements = elements.subspan(extent.rows * extent.cols);
    }
  }
}

}  // namespace cimc::inline frontend
