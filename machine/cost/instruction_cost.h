#pragma once

// What each instruction costs. docs/isa.md gives the rules in words.

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "machine/cost/cost.h"
#include "machine/format/program.h"

namespace cimc::inline machine {

struct InstructionCost {
  double cycles = 1;        // If no shared port holds it back.
  int64_t drain_bytes = 0;  // Its bytes on the DRAM's and the SRAM's ports are among the events.
  Events events;
};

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
  InstructionCost through_dram(const Transfer& transfer, int64_t row, int64_t col,
                               int64_t channel) const;

  const Program& program_;
  WriteWeights weights_;
};

}  // namespace cimc::inline machine
