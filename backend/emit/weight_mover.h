#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/emit/weight_table.h"
#include "backend/loops/nest_writer.h"

namespace cimc::inline backend {

/// Weights of the program that the weight buffer has a copy of.
struct WeightCopy {
  Range source;
  BufferId buffer = kNoBuffer;
  int64_t offset = 0;
};

/// Adds the loads and writes of weights. Both the weight buffer and each core's arrays are rings,
/// so a load or a write waits only for the oldest space to come free. That is how weights get ahead
/// of the layer, and the group, that is computing.
class WeightMover {
 public:
  /// The weight buffer while a group runs. If it holds some weights and others pass through, the
  /// former have a buffer of their own.
  struct Layout {
    BufferId held = kNoBuffer, ring = kNoBuffer;
  };

  /// `target` has the arrays and the weight buffer that it may use.
  WeightMover(const Target& target, LoopProgram& loops, NestWriter& nest);

  Layout add_layout(int64_t held_bytes, bool others_pass);
  void use(const Layout& layout);

  /// Loads weights that are to stay until the next `use`.
  WeightCopy hold(Range source);

  /// Loads weights that are about to be written, more than once or in small parts.
  WeightCopy load(Range source);
  int64_t ring_bytes() const { return loops_.buffers[layout_.ring].size; }

  /// The next of the core's arrays, as an offset into `arrays()`.
  int64_t take_array(int64_t core) { return next_array_[core]++; }
  BufferId arrays() const { return arrays_; }
  int64_t array_count() const { return target_.cores.arrays; }

  /// Where a write goes.
  struct Destination {
    int64_t core = 0;
    Seat seat;
  };

  /// Writes a sub-operator to seats in `arrays`. It loads what `copy` lacks, and updates `copy`.
  void write(const SubWeights& sub, std::span<const Destination> seats, BufferId arrays,
             WeightCopy& copy);

  int64_t loaded_bytes() const { return loaded_bytes_; }

 private:
  WeightCopy load_into(BufferId buffer, Range source);
  int64_t& cursor(BufferId buffer);

  const Target& target_;
  LoopProgram& loops_;
  NestWriter& nest_;
  BufferId whole_, arrays_;
  Layout layout_;
  std::vector<int64_t> cursors_;     // By buffer.
  std::vector<int64_t> next_array_;  // By core.
  int64_t loaded_bytes_ = 0;
};

}  // namespace cimc::inline backend
