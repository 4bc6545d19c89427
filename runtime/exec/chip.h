#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "machine/format/program.h"
#include "runtime/analog/mac.h"
#include "runtime/exec/decoder.h"
#include "runtime/exec/staging.h"
#include "runtime/simulator.h"

namespace cimc::inline runtime {

/// The memories of one chip, and the scratch space of the thread that runs it.
class Chip {
 public:
  Chip(const Program& program, const DecodedProgram& decoded, const SimulatorOptions& options);

  uint8_t* dram() { return memory_; }

  /// Runs a segment on what DRAM holds. `noise` picks the read noise. The codes of the watched
  /// layers also go to `results`, which has an entry for each sample of the batch that is real.
  /// Segments come in their order, from the first.
  void run(size_t segment, uint64_t noise, std::span<SampleResult> results);

 private:
  int32_t* words_at(int64_t address) { return reinterpret_cast<int32_t*>(memory_ + address); }

  void execute(const ReadyOps& ready);
  void execute(const Move& move);
  void execute(const Stage& stage);
  void execute(const IdealMac& mac);
  void execute(const AnalogMac& mac);
  void execute(const VectorOp& op);

  int32_t* sums_of(const VectorOp& op);
  void add_partials(const VectorOp& op, int32_t* sums);
  const uint8_t* operand_of(const VectorOp& op);
  const float* divisors_of(const Finish& finish);
  void put_results(const VectorOp& op, const uint8_t* results);
  void keep_watched(const VectorOp& op, const uint8_t* codes);

  const Program& program_;
  const DecodedProgram& decoded_;
  const SimulatorOptions& options_;
  std::optional<Replay> replay_;
  std::unique_ptr<void, decltype(&std::free)> allocation_;
  uint8_t* memory_;

  uint64_t noise_ = 0;
  std::span<SampleResult> results_;
  StagingArea staging_;
  const uint8_t* staged_ = nullptr;
  AnalogUnit analog_;
  std::vector<int32_t> sums_;
  std::vector<uint8_t> operand_, codes_;
  std::vector<float> divisors_;
};

}  // namespace cimc::inline runtime
