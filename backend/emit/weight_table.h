#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "backend/mapping/splitting.h"
#include "machine/format/program.h"

namespace cimc::inline backend {

/// A sub-operator, and where its weights are.
struct SubWeights {
  int64_t id = 0;  // In the program's table.
  Rectangle rectangle;
  KernelSlice slice;
  int64_t compact = 0;            // Where the slice's compact form starts in the program's weights.
  std::vector<WritePart> writes;  // On a rewritable target.
};

/// Numbers a program's sub-operators, and lays out their weights in the order of first use.
class WeightTable {
 public:
  /// The sub-operators of an output slice of the program's layer `index`.
  const std::vector<SubWeights>& sub_operators(Program& program, int64_t index, const Layer& layer,
                                               const ConvShape& shape, const Mapping& mapping,
                                               Range outputs);

  /// Fills in the program's weights. That is most of emission's work, so only the chosen plan does.
  void pack(Program& program) const;

 private:
  struct Compact {
    const Layer* layer = nullptr;
    ConvShape shape;
    KernelSlice slice;
    int64_t offset = 0;
  };

  struct Cut {
    Rectangle rectangle;
    std::vector<WritePart> writes;
  };

  /// A depthwise layer has hundreds of slices with one tile.
  const std::vector<Cut>& cuts(const Tile& tile, const Target& target);

  std::map<Tile, std::vector<Cut>> cuts_;
  std::map<std::pair<int64_t, Range>, std::vector<SubWeights>> slices_;
  std::vector<Compact> compacts_;
};

}  // namespace cimc::inline backend
