#pragma once

// What each instruction costs. docs/isa.md gives the rules in words.

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "machine/cost/cost.h"
#include "machine/format/program.h"

namespace cimc::inline machine {

struct InstructionCost {
  double cycles = 1;        // If no shared port holds it back.
  int64_t drain_bytes = 0;  // Its bytes on the DRAM's and the SRAM's ports are among the events.
  Events events;
};

/// The bytes of one int32 sum.
inline constexpr int64_t kSumBytes = sizeof(int32_t);

/// One sub-operator, swept over a block.
struct MacShape {
  int64_t activations = 0;
  int64_t rows = 0;
  int64_t input_rows = 0;  // Those of `rows` that take an input; the others hold a bias.
  int64_t cols = 0;
};

/// A Drain, a Reduce or a Sample. All but `results` are for one result.
struct VectorShape {
  int64_t results = 0;
  int64_t taps = 1;
  int64_t tap_bytes = 1;  // kSumBytes if the taps are accumulators.
  int64_t partials = 0;   // Sums that join it from the SRAM.
  int64_t operand_bytes = 0, result_bytes = 1;
};

// The rule for each kind of instruction, from shapes and the target alone. The planner and the
// timer both price by these.

/// What a transfer takes of the DRAM channel: each contiguous run in DRAM is whole bursts.
inline int64_t burst_bytes(const Target& target, const Transfer& transfer, bool source_is_dram) {
  const Transfer& t = transfer;
  int64_t run = 1;
  for (const auto& [count, stride] : {std::pair{t.channels, source_is_dram ? t.src_channel : 1},
                                      {t.cols, source_is_dram ? t.src_col : t.dst_col},
                                      {t.rows, source_is_dram ? t.src_row : t.dst_row}}) {
    if (count > 1 && stride != run) break;
    run *= count;
  }
  return t.rows * t.cols * t.channels / run * round_up(run, target.dram.burst_bytes);
}

inline InstructionCost fetch_cost(const Target& target, const Transfer& transfer) {
  return {.events = {.sram_bytes = transfer.rows * transfer.cols * transfer.channels,
                     .dram_feature_bytes = burst_bytes(target, transfer, true)}};
}

inline InstructionCost store_cost(const Target& target, const Transfer& transfer) {
  return {.events = {.sram_bytes = transfer.rows * transfer.cols * transfer.channels,
                     .dram_feature_bytes = burst_bytes(target, transfer, false)}};
}

inline InstructionCost load_cost(const Target& target, int64_t bytes) {
  // One engine alone uses the fill port, so that port is a limit of the instruction's own.
  const double fill =
      static_cast<double>(bytes) / static_cast<double>(target.weight_buffer.bytes_per_cycle);
  return {.cycles = std::max(fill, 1.0),
          .events = {.weight_buffer_bytes = bytes,
                     .dram_weight_bytes = round_up(bytes, target.dram.burst_bytes)}};
}

inline InstructionCost feed_cost(const Target& /*target*/, int64_t bytes) {
  return {.events = {.local_bytes = bytes, .sram_bytes = bytes}};
}

/// Of the `rows` by `cols` cells, `weight_cells` hold a weight and the others zero.
inline InstructionCost write_cost(const Target& target, int64_t rows, int64_t cols,
                                  int64_t weight_cells) {
  return {.cycles = std::max(static_cast<double>(rows * target.array.write_cycles_per_row), 1.0),
          .drain_bytes = weight_cells,
          .events = {.cell_writes = rows * cols, .weight_buffer_bytes = weight_cells}};
}

inline InstructionCost mac_cost(const Target& target, const MacShape& mac) {
  const int64_t count = mac.activations;
  const int64_t accumulated = count * mac.cols * 2 * kSumBytes;  // Each is read and written.
  return {.cycles = std::max(static_cast<double>(count * target.array.activation_cycles), 1.0),
          .events = {.activations = count,
                     .cells = count * mac.rows * mac.cols,
                     .rows_driven = count * mac.rows,
                     .columns_read = count * mac.cols,
                     .local_bytes = count * mac.input_rows + accumulated,
                     .accumulator_bytes = accumulated}};
}

inline InstructionCost vector_cost(const Target& target, const VectorShape& shape) {
  const int64_t count = shape.results, work = count * (shape.taps + shape.partials);
  const int64_t tapped = count * shape.taps * shape.tap_bytes;
  return {.cycles = std::max(static_cast<double>(ceil_div(work, target.cores.vector_lanes)), 1.0),
          .events = {.vector_ops = work,
                     .local_bytes = tapped + count * shape.operand_bytes,
                     .accumulator_bytes = shape.tap_bytes == kSumBytes ? tapped : 0,
                     .sram_bytes = count * (shape.result_bytes + shape.partials * kSumBytes)}};
}

/// Remembers tile_weights, which is slow beside all else that is asked of a Write.
class WriteWeights {
 public:
  explicit WriteWeights(const Program& program)
      : subs_(program.sub_operators), whole_(subs_.size()) {}

  TileWeights operator()(const Write& write);

 private:
  const std::vector<SubOperator>& subs_;
  std::vector<std::optional<TileWeights>> whole_;  // By sub-operator.
  std::map<std::tuple<Range, Range, Tile>, TileWeights> by_shape_;
};

/// Prices the instructions of one program, whose indices must be valid.
class CostRules {
 public:
  explicit CostRules(const Program& program) : program_(program), weights_(program) {}

  InstructionCost operator()(const Operation& operation);

 private:
  InstructionCost cost(const Fetch& fetch) const;
  InstructionCost cost(const Load& load) const;
  InstructionCost cost(const Store& store) const;
  InstructionCost cost(const Feed& feed) const;
  InstructionCost cost(const Write& write);
  InstructionCost cost(const Mac& mac) const;
  InstructionCost cost(const Drain& drain) const;
  InstructionCost cost(const Reduce& reduce) const;
  InstructionCost cost(const Sample& sample) const;
  InstructionCost finish(const Finish& finish, int64_t taps, int64_t tap_bytes) const;

  const Program& program_;
  WriteWeights weights_;
};

}  // namespace cimc::inline machine
