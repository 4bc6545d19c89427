#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "machine/cost/instruction_cost.h"
#include "machine/format/program.h"
#include "runtime/verify/footprint.h"

namespace cimc::inline runtime {

/// The memories. Those from kLocal on are a core's own. An address in kArrays is a whole array.
enum class Space : uint8_t { kDram, kSram, kWeightBuffer, kLocal, kAccumulators, kArrays };

struct Access {
  Space space = Space::kDram;
  bool writes = false;
  Footprint footprint;
};

/// Checks instructions against a program's tables, and lists what they touch.
class AccessLister {
 public:
  /// The program must have passed `check_tables`.
  explicit AccessLister(const Program& program) : program_(program), weights_(program) {}

  /// Gives the reads, then the writes. They are valid until the next call. The instruction's
  /// code must have passed `check_code`.
  const std::vector<Access>& operator()(const Instruction& instruction);

 private:
  void list(const Fetch& fetch);
  void list(const Load& load);
  void list(const Store& store);
  void list(const Feed& feed);
  void list(const Write& write);
  void list(const Mac& mac);
  void list(const Drain& drain);
  void list(const Reduce& reduce);
  void list(const Sample& sample);
  void transfer(const Transfer& transfer, Space from, Space to);
  void finish(const Finish& finish, int64_t taps);
  const LayerParameters& layer_of(const Finish& finish) const;
  void read(Space space, const Footprint& footprint);
  void write(Space space, const Footprint& footprint);
  void add(Space space, bool writes, const Footprint& footprint);
  void add_rows(Space space, bool writes, int64_t start, Footprint::Axis rows, auto footprint_at);
  void add_bytes(bool writes, int64_t start, int64_t bytes);
  void limit_work(std::initializer_list<int64_t> factors);

  const Program& program_;
  WriteWeights weights_;
  std::vector<Access> accesses_;
  std::optional<Range> ring_;  // Of the instruction's access to the SRAM or the weight buffer.
  int64_t total_work_ = 0;
};

}  // namespace cimc::inline runtime
