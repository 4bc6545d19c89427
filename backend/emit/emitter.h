#pragma once

#include <cstdint>
#include <vector>

#include "backend/emit/feature_mover.h"
#include "backend/emit/top_graph.h"
#include "backend/emit/weight_mover.h"
#include "backend/emit/weight_table.h"
#include "backend/tiling/layer_planner.h"

namespace cimc::inline backend {

/// All that is decided about one graph before its code is written.
struct GraphPlan {
  const Dataflow* flow = nullptr;
  const LayerPlanner* planner = nullptr;
  int64_t first_layer = 0;  // The graph's first in the program's table.
  Schedule schedule;
  Lowering lowering;
  MemoryPlan memory;
};

/// A sub-operator that is written once, to one core, and so could wait in an array from the start.
struct Parkable {
  int64_t layer = 0;
  Range outputs;     // Its output slice,
  size_t index = 0;  // and its place among the slice's.
  int64_t core = 0, bytes = 0;
};

struct Emitted {
  Segment segment;
  std::vector<Parkable> parkable;  // Of the layers that wait for DRAM, in the order of use.
  std::vector<Parkable> parked;
};

/// One core's share of a piece.
struct Block {
  int64_t image = 0;
  Box box;
};

/// A block of a core's local buffer or accumulators.
struct Slot {
  DataId data = 0;
  int64_t address = 0;
};

/// Partial sums in the SRAM, `count` blocks that are `stride` apart.
struct Partials {
  int64_t count = 0, address = 0, stride = 0;
  std::vector<DataAccess> reads;
};

/// Turns a graph's pieces into instruction and data nodes.
class Emitter {
 public:
  /// `to_park` are loaded, from the last, whenever the DRAM channel would otherwise idle.
  Emitter(const GraphPlan& plan, std::vector<Parkable> to_park, WeightTable& weights,
          Program& program);

  /// Also adds the sub-operators, the preloads and the peaks of memory to the program.
  Emitted run() &&;

 private:
  /// A core's work on some sub-operators of one block.
  struct Job {
    int64_t core = 0;
    Block block;
    Slot sums, input;
    Range fed_channels;  // That `input` holds.
  };
  struct Use {
    Parkable first;
    DataId first_write = 0;
    bool is_written_once = true;
  };
  struct Core {
    RingAllocator local, accumulators;
  };

  const Layer& layer() const { return plan_.flow->graph().layers[piece_->layer]; }
  std::vector<Block> blocks() const;
  int64_t next_core();
  Slot take(Memory memory, int64_t core, int64_t size);
  int64_t operand_bytes(const Block& block) const;

  /// Feeds the second operand to `operand`, and returns what the block's last instruction shares
  /// with every other kind.
  Finish feed_operand(int64_t core, const Block& block, Slot operand);
  Finish describe(const Block& block) const;
  Finish spill_to(const Block& block, int64_t address) const;

  /// Emits the instruction that `make` returns for each run of the block's output rows.
  void finish(int64_t core, const Block& block, Finish common, const Partials& partials,
              std::vector<DataAccess> reads, const std::function<Operation(const Finish&)>& make);

  // emit_conv.cpp
  const std::vector<SubWeights>& sub_operators(int64_t layer, Range outputs);
  void emit_rewritten();
  void emit_round(std::span<Job> jobs);
  void park_weights();
  void emit_resident();
  void emit_lanes(const Block& block, std::span<const ResidentLayer::Lane> lanes);
  void add_preloads();
  void activate(Job& job, const SubWeights& sub, Seat seat, std::optional<DataId> weights);
  void drain(const Job& job, const Partials& partials);

  // emit_vector.cpp
  void emit_vector();
  void emit_resample(const Block& block, const Resample& resample);
  void emit_window(const Block& block, Window y, Window x, const Partials& partials = {});
  void emit_window_in_parts(const Block& block, const Pool& pool);
  /// Takes `local` for the window's inputs, after `extra_bytes` for the second operand.
  Reduce feed_window(int64_t core, const Block& block, Window y, Window x, Slot& local,
                     int64_t extra_bytes);

  const GraphPlan& plan_;
  WeightTable& weight_table_;
  Program& program_;
  const Target& target_;
  TopGraph graph_;
  FeatureMover features_;
  WeightMover weights_;
  std::vector<Core> cores_;
  std::vector<int64_t> next_copy_;  // By layer.
  int64_t turn_ = 0;                // Work goes round the cores, on from piece to piece.

  std::vector<Parkable> to_park_, parked_;
  std::map<int64_t, Use> uses_;   // By sub-operator.
  int64_t first_late_layer_ = 0;  // From here on DRAM is behind the cores, rather than ahead.
  double most_idle_cycles_ = 0;
  double elapsed_cycles_ = 0;  // By the cost model.

  const Piece* piece_ = nullptr;
  const Blocking* blocking_ = nullptr;
  RingAllocator partial_sums_;
};

}  // namespace cimc::inline backend
