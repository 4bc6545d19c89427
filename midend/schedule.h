#pragma once

// In which order a graph's work is done:
//
//   for each stage                      a run of layers with one number of samples in flight
//     for each set of samples
//       for each group                  layers that advance together
//         for each pass                 a part of the channels, some images, a strip of columns
//           for each step               a stripe of rows
//             for each layer: a piece

#include <cstdint>
#include <string>
#include <vector>

#include "midend/cost_model.h"
#include "midend/dataflow.h"
#include "midend/objective.h"

namespace cimc::inline midend {

/// Where a value is between the layer that makes it and those that read it.
enum class MemorySpace : uint8_t {
  kDram,
  kSram,        // Whole, from one group to the next.
  kLineBuffer,  // Only ever a few rows at a time, within one group.
};

/// How a group is cut into passes and steps.
struct Tiling {
  int64_t channels = 0;  // Of a pass, or 0 for all. Only a lone layer is cut this way.
  int64_t images = 1;    // Of a pass. More than one need a single step, or a pipeline.
  int64_t strips = 1;
  int64_t height = 1;  // Of the first layer's stripes. The others' are in proportion.
  /// Line buffers keep just the rows that outlast a step, and the others share bytes with those of
  /// other layers. Stripes can then be taller, for more instructions.
  bool compact = false;
  /// Layers off the arrays work a step behind those that they read, and a step ahead of their
  /// readers. The vector units then pool while the arrays compute.
  bool staggered = false;
  /// Each layer reads only what earlier steps made, so layers on different cores run at once.
  bool pipelined = false;
  bool direct = false;           // As in Work.
  std::vector<int64_t> heights;  // In a pipeline, by layer: at least in proportion.

  bool operator==(const Tiling&) const = default;
};

struct Group {
  Range layers;
  Tiling tiling;
  bool stream = false;      // Otherwise ping-pong: each layer ends before the next begins.
  std::vector<Work> usual;  // By layer: its largest piece, which its mapping and blocks suit.
  std::vector<bool> holds_weights;  // By layer: in the weight buffer, for all its pieces.
  /// Its features need over half of the DRAM channel, so later layers' weights, which would get an
  /// equal share, wait for its fetches.
  bool needs_dram = false;
  double estimated_cycles = 0;  // For the whole batch.
};

struct Stage {
  int64_t samples = 1;
  std::vector<Group> groups;

  Range layers() const { return {groups.front().layers.begin, groups.back().layers.end}; }
};

struct Schedule {
  std::vector<Stage> stages;
  std::vector<MemorySpace> spaces;  // By value.
  Cost estimate;
  double instructions = 0;  // That run, roughly.
};

/// Whether both give the same code.
bool runs_alike(const Schedule& a, const Schedule& b);

std::string to_string(const Schedule& schedule, const Dataflow& flow);

/// Checks that the groups cover the layers in order, and that no value outlives the memory that it
/// is in. A breach is an internal error.
void verify(const Schedule& schedule, const Dataflow& flow);

}  // namespace cimc::inline midend
