#pragma once

#include <cstdint>
#include <vector>

#include "machine/format/program.h"
#include "tools/inspect/dump.h"

namespace cimc::inline tools {

/// A filter, checked against a program.
class Selection {
 public:
  Selection(const Program& program, const DumpFilter& filter);

  bool has_layer(int64_t layer) const;
  bool has_engine(EngineId engine) const { return engines_[engine]; }
  bool has_all_layers() const { return all_layers_; }
  const std::vector<int64_t>& layers() const { return layers_; }

 private:
  bool all_layers_;
  std::vector<int64_t> layers_;
  std::vector<bool> engines_;
};

}  // namespace cimc::inline tools
