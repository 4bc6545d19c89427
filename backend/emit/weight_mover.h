#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "backend/emit/top_graph.h"
#include "backend/emit/weight_table.h"

namespace cimc::inline backend {

/// Emits the moves of weights on a rewritable target. The weight buffer and each core's arrays are
/// caches that give up their oldest contents. A load or write so waits only for that space to come
/// free, which is how weights get ahead of the layer, and the group, that is computing.
class WeightMover {
 public:
  struct Seated {
    Seat seat;
    DataId data = 0;
  };

  WeightMover(const Target& target, TopGraph& graph);

  /// With `pin`, what the piece loads stays until each such layer has had a piece without it.
  void begin_piece(int64_t layer, bool pin);
  void end_piece();

  /// Has the sub-operator in an array of each of `cores`, and says where.
  std::vector<Seated> seat(const SubWeights& sub, std::span<const int64_t> cores);

  /// Writes the sub-operator long before its turn. Its array is not given up until it has been
  /// used.
  void park(const SubWeights& sub, int64_t core);

  int64_t peak_bytes() const { return peak_bytes_; }
  int64_t loaded_bytes() const { return loaded_bytes_; }

 private:
  struct Chunk {
    Range source;
    int64_t end = 0;
    DataId data = 0;
  };
  struct Array {
    int64_t sub = -1, last_use = 0;
    DataId data = 0;
  };
  using Chunks = std::map<int64_t, Chunk>;  // By address.

  Chunks::iterator load(Range source);

  Range make_room(int64_t bytes);

  const Target& target_;
  TopGraph& graph_;
  Chunks chunks_;
  std::map<Range, int64_t> addresses_;      // By source.
  std::vector<std::vector<Array>> arrays_;  // By core.
  int64_t cursor_ = 0, clock_ = 0, used_bytes_ = 0, peak_bytes_ = 0, loaded_bytes_ = 0;
  // Pinned weights stack up from address 0, and the others go round the rest.
  int64_t pinned_end_ = 0;
  std::set<int64_t> pinning_layers_;
  int64_t layer_ = 0;
  bool pin_ = false;
};

}  // namespace cimc::inline backend
