#pragma once

// Decoding does all that does not depend on a sample, and leaves a flat list of ready operations.

#include <array>
#include <cstdint>
#include <map>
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
#include "runtime/verify/verifier.h"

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
  int64_t image = 0, dst = 0;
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
  const Finish* finish = nullptr;
  const Reduce* reduce = nullptr;  // At most one of these two is set.
  const Sample* sample = nullptr;
  const int32_t* zeros = nullptr;  // For those: [phases][channels + slack].
};

using ReadyOp = std::variant<Move, Stage, IdealMac, AnalogMac, VectorOp>;

struct DecodedSegment {
  std::vector<ReadyOp> ops;
  std::vector<int64_t> accumulators_used;  // By core.
};

/// Points into the program, its code and itself.
struct DecodedProgram {
  DecodedProgram(const Program& program, const ProgramCode& code, const SimulatorOptions& options);

  MemoryMap memory;
  std::vector<DecodedSegment> segments;

  WeightPool pool;
  std::vector<PackedImage> images;
  std::vector<AnalogArray> arrays;
  std::map<std::array<int64_t, 3>, FlatEpilogue> epilogues;  // By layer and channels.
  std::map<std::array<int64_t, 3>, std::vector<int32_t>> zeros;
};

}  // namespace cimc::inline runtime
