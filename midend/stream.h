#pragma once

#include <cstdint>
#include <optional>

#include "midend/planning.h"
#include "midend/schedule.h"

namespace cimc::inline midend {

/// Layers that advance together, a stripe of rows at a time. In each step every layer, in order,
/// makes as many of its stripe's rows as its inputs allow. Where the steps are few, early layers
/// have a taller first stripe and late ones a taller last, so that all layers share the same steps.
struct StreamPlan {
  Range layers;
  int64_t images = 1;  // In each pass.
  int64_t strips = 1;
  int64_t height = 1;  // Of the first layer's stripes. The others' are in proportion.
  /// A stripe is made in several pieces, so that its rows can take the place of those that it has
  /// read. The stripes can then be taller, which pays where each one loads weights again.
  bool in_place = false;
  /// Weights that stay in the weight buffer cross DRAM once, but leave less room to fetch the
  /// others ahead of time.
  bool pins_weights = true;
  Estimate after;
};

/// The best way to stream `layers`, in at most `most_strips` column strips, that fits the SRAM.
std::optional<StreamPlan> plan_stream(const Planning& planning, Range layers,
                                      const Estimate& before, int64_t most_strips);

void append(Schedule& schedule, const Planning& planning, const StreamPlan& plan);

}  // namespace cimc::inline midend
