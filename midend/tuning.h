#pragma once

// The constants that steer the search. None can make a program wrong.

#include <array>
#include <cstdint>

namespace cimc::inline midend::tuning {

/// Under `latency`, a tenth of the energy is worth this many tenths of the time. Without it, a
/// layer that waits for DRAM anyway could take any mapping.
inline constexpr double kEnergyUnderLatency = 0.15;

/// Under `latency`, sending every map to DRAM and back counts as this share of the time, since a
/// real DRAM serves others too. A map so stays on the chip unless that costs a few percent.
inline constexpr double kWorthOfSpills = 0.8;

/// Code that would fill the control memory counts as this share of the time. Without it, a long
/// program would take any amount of code for its last thousandth.
inline constexpr double kWorthOfControlMemory = 0.02;

/// What the cost model may be off by. Plans that it puts this near the best are timed, and a
/// direction of the search is given up once it falls this far behind.
inline constexpr double kModelError = 1.1;

/// Candidates are timed until they have run this many instructions, which takes about a second,
inline constexpr double kTimedInstructions = 1.5e6;
/// or until this many have been timed.
inline constexpr int64_t kTimedPlans = 6;

/// In a program of fewer instructions, stalls that the model does not see decide. It is also cheap
/// to plan, so fewer cores are tried for as long as they are within the model's error.
inline constexpr double kShortProgram = 1e4;

/// The shares of the SRAM for maps that wait there whole. They crowd out line buffers, so less can
/// be better.
inline constexpr std::array kKeptShares{0.99, 0.75, 0.5, 0.25, 0.0};

/// The shares of the weight buffer for weights that stay while a group runs, if not all fit. The
/// rest is room to fetch the others ahead.
inline constexpr std::array kHeldShares{1.0, 0.75, 0.5, 0.0};

/// A group has at most this many layers, which keeps the search linear in depth,
inline constexpr int64_t kLongestGroup = 64;
/// and is not extended after this many tries in a row that did not pay.
inline constexpr int64_t kPatience = 4;

/// A layer's mappings are cut into blocks, the most promising first, until this many in a row did
/// not pay. Most come in pairs, as each other's transposes.
inline constexpr int64_t kMappingPatience = 16;

/// A cycle by which the DRAM channel is ahead is worth this many cycles, as it pays only if a later
/// layer waits for its weights.
inline constexpr double kWorthOfPrefetch = 0.5;

/// Weights are placed before a pipeline's stripes are chosen, and are priced for about this many.
inline constexpr int64_t kUsualStripes = 14;

}  // namespace cimc::inline midend::tuning
