#pragma once

// Decoding does all that does not depend on a sample, and gives ready operations. A short program
// keeps them all. A long one keeps only its weights, and is decoded again for each run.

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "machine/format/program.h"
#include "runtime/analog/array.h"
#include "runtime/exec/copy.h"
#include "runtime/exec/staging.h"
#include "runtime/kernels/array_kernels.h"
#include "runtime/kernels/packing.h"
#include "runtime/kernels/panels.h"
#include "runtime/kernels/vector_kernels.h"
#include "runtime/simulator.h"

namespace cimc::inline runtime {

/// Where each of the chip's memories starts in one block of the host's. DRAM is first.
struct MemoryMap {
  explicit MemoryMap(const Program& program);

  int64_t local(int64_t core) const { return cores + core * core_bytes; }
  int64_t accumulators(int64_t core) const { return local(core) + local_bytes; }

  int64_t sram, cores, local_bytes, core_bytes, size;
};

// All addresses from here on are those of the MemoryMap.

/// A Fetch, a Store or a Feed.
struct Move {
  int64_t src = 0, dst = 0;
  Copy shape;
};

/// Macs read what the last Stage prepared.
struct IdealMac {
  int64_t contents = 0, dst = 0;
  Sweep sweep;
};

struct AnalogMac {
  int64_t array = 0, dst = 0;
  int64_t rows = 0, cols = 0, pitch = 0;
  uint64_t name = 0;  // Tells its read noise from that of all other instructions.
};

/// A Drain, a Reduce or a Sample.
struct VectorOp {
  int64_t src = 0, count = 0;
  const FlatEpilogue* epilogue = nullptr;  // None for a spill.
  int64_t operand = -1, dst = 0;
  int64_t partials = 0;
  int32_t watched = -1;  // Among the watched layers.
  bool divides = false;
  Copy operand_shape, result_shape;
  const Move* wrapped = nullptr;  // The results that go round a ring. Its `src` is among them.
  const Finish* finish = nullptr;
  const Reduce* reduce = nullptr;  // At most one of these two is set.
  const Sample* sample = nullptr;
  const int32_t* zeros = nullptr;  // For those: [phases][channels + slack].
};

using ReadyOp = std::variant<Move, Stage, IdealMac, AnalogMac, VectorOp>;

/// Operations in the order that they run, and what they point to.
struct ReadyOps {
  std::vector<ReadyOp> ops;
  std::deque<Operation> vector_ops;
  std::deque<Move> wrapped;
};

struct DecodedSegment {
  ReadyOps kept;                           // Empty in a long program.
  std::vector<int64_t> accumulators_used;  // By core.
};

/// Points into the program and itself.
struct DecodedProgram {
  DecodedProgram(const Program& program, const SimulatorOptions& options);
  ~DecodedProgram();

  MemoryMap memory;
  bool keeps_ops;
  std::vector<DecodedSegment> segments;

  WeightPool pool;
  std::vector<PackedWeights> packed;  // By the number of an array's contents.
  std::vector<AnalogArray> arrays;

 private:
  friend class Replay;
  class Decoder;
  std::unique_ptr<Decoder> decoder_;  // It owns the epilogues.
};

/// Decodes a long program again, for one run.
class Replay {
 public:
  Replay(const Program& program, const SimulatorOptions& options, const DecodedProgram& decoded);
  ~Replay();

  /// Hands the next segment's operations to `execute`, a few at a time.
  void next_segment(const std::function<void(const ReadyOps&)>& execute);

 private:
  std::unique_ptr<DecodedProgram::Decoder> decoder_;
};

}  // namespace cimc::inline runtime
