#include "midend/stream.h"

#include <algorithm>
#include <vector>

#include "midend/stream_walk.h"

namespace cimc::inline midend {
namespace {

/// Taller stripes rewrite the arrays less often, so only the tallest that fits is priced.
bool raise_to_tallest(StreamWalk& stream, StreamPlan& plan, std::span<const int64_t> heights) {
  const auto set_height = [&](int64_t height) {
    plan.height = height;
    stream.set_stripes(plan);
  };
  auto end = std::ranges::partition_point(heights, [&](int64_t height) {
    set_height(height);
    return stream.fits(0);
  });
  while (end != heights.begin()) {
    set_height(*--end);
    const int64_t scratch = stream.scratch_bytes();
    if (scratch == 0 || stream.fits(scratch)) return true;
  }
  return false;
}

/// Completes a plan that has its passes.
std::optional<StreamPlan> best_stripes(StreamWalk& stream, StreamPlan plan,
                                       std::span<const int64_t> heights, const Estimator& estimator,
                                       const Estimate& before) {
  std::optional<StreamPlan> best;
  const auto consider = [&](StreamPlan variant) {
    stream.set_stripes(variant);
    variant.after = stream.estimate(before);
    if (!best || estimator.score(variant.after) < estimator.score(best->after)) best = variant;
  };
  stream.set_passes(plan.images, plan.strips);
  if (!raise_to_tallest(stream, plan, heights)) return std::nullopt;
  consider(plan);
  if (!stream.outgrows_weight_buffer()) return best;

  plan.in_place = true;
  const std::span taller(std::ranges::upper_bound(heights, plan.height), heights.end());
  if (raise_to_tallest(stream, plan, taller)) consider(plan);
  plan = *best;
  plan.pins_weights = false;
  consider(plan);
  return best;
}

}  // namespace

std::optional<StreamPlan> plan_stream(const Planning& planning, Range layers,
                                      const Estimate& before, int64_t most_strips) {
  StreamWalk stream(planning, layers);
  const int64_t all_images = stream.all_images();
  if (all_images == 0) return std::nullopt;
  const Extent& first = planning.flow.output_extent(layers.begin);
  const std::vector<int64_t> heights = stripe_heights(ceil_div(first.rows, 2));
  const auto score = [&](const StreamPlan& plan) { return planning.estimator.score(plan.after); };

  std::optional<StreamPlan> best;
  for (int64_t images = all_images;; images = ceil_div(images, 4)) {
    for (int64_t strips = 1; strips <= std::min(most_strips, first.cols);
         strips = next_count(strips)) {
      const auto plan =
          best_stripes(stream, {layers, images, strips}, heights, planning.estimator, before);
      if (!plan) continue;
      if (best && score(*plan) >= score(*best)) break;
      best = plan;
      if (plan->height * kFewStripes >= first.rows) break;  // Strips have nothing to add.
    }
    if (images == 1) return best;
  }
}

void append(Schedule& schedule, const Planning& planning, const StreamPlan& plan) {
  StreamWalk stream(planning, plan.layers);
  stream.set_passes(plan.images, plan.strips);
  stream.set_stripes(plan);
  stream.append_to(schedule);
}

}  // namespace cimc::inline midend
