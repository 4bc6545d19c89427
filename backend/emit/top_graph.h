#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <vector>

#include "machine/isa/isa.h"
#include "support/range.h"

namespace cimc::inline backend {

enum class Memory : uint8_t { kSram, kWeightBuffer, kLocal, kAccumulators, kArrays, kDram };

using DataId = int32_t;

/// An instruction's use of a data node. Cores write different patches of one row side by side.
struct DataAccess {
  static constexpr Range kAll{0, std::numeric_limits<int64_t>::max()};

  DataId data = 0;
  Range images = kAll, cols = kAll, channels = kAll;
};

/// Refuses a program that would run more instructions than the limit.
void check_instruction_count(int64_t count);

/// The top-level graph: instruction nodes, added in an order in which they could run one by one,
/// and the data nodes that link them. This is the one place that makes semaphore waits.
class TopGraph {
 public:
  explicit TopGraph(int64_t cores);

  /// A data node at `addresses`. It ends the life of whatever was there, whose uses must all have
  /// been added.
  DataId claim(Memory memory, int64_t core, Range addresses);

  /// A data node for a part of one that was claimed.
  DataId add_data();

  /// Later instructions belong to this piece.
  void set_piece(int64_t piece);

  void add(EngineId engine, const Operation& operation, std::span<const DataAccess> reads,
           std::span<const DataAccess> writes);

  /// Each engine's straight code.
  std::vector<Queue> queues() &&;

 private:
  struct Writer {
    Wait done;
    DataAccess patch;
  };
  struct DataNode {
    std::vector<Wait> before;  // The last uses of what was at its addresses,
    std::vector<Wait> uses;    // and its own: one for each engine.
    std::vector<Writer> writers;
    bool evicted = false;
  };
  struct Occupant {
    int64_t end = 0;
    DataId data = 0;
  };

  std::vector<DataNode> data_;
  std::vector<std::map<int64_t, Occupant>> occupants_;  // By core and memory, then by address.
  std::vector<Queue> code_;                             // By engine.
  std::vector<std::vector<int64_t>> awaited_;           // By waiting engine, then awaited engine.
  int64_t piece_ = 0, instructions_ = 0;

  // The fetches that can all run from the first cycle, and those of them in earlier pieces. Weights
  // for later pieces wait for these, or they would take half the channel from the first layer.
  int64_t opening_fetches_ = 0, urgent_fetches_ = 0;
};

/// Hands out addresses in a circle, so that each block reuses the oldest bytes.
class RingAllocator {
 public:
  RingAllocator() = default;
  explicit RingAllocator(Range addresses) : addresses_(addresses), next_(addresses.begin) {}

  Range take(int64_t size);

  /// The most that two blocks in a row have taken: one computes while the next moves.
  int64_t peak() const { return peak_; }

 private:
  Range addresses_;
  int64_t next_ = 0, last_size_ = 0, peak_ = 0;
};

}  // namespace cimc::inline backend
