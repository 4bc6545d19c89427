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
  int64_t compact = 0;  // Where the slice's compact form starts in the program's weights.
  std::span<const WritePart> writes;  // On a rewritable target.
};

struct OutputSlice {
  Range outputs;
  Range bytes;  // Of the program's weights.
  std::vector<SubWeights> subs;
  std::vector<Range> inputs;  // For each kernel slice, its part of `subs`.
};

/// Numbers a program's sub-operators, and lays out their weights in the order of first use.
class WeightTable {
 public:
  /// Writes are cut to suit the weight buffer of `target`.
  explicit WeightTable(const Target& target) : target_(&target) {}

  /// The slices of `channels` of the program's layer `index`. Their weights are adjacent.
  const std::vector<OutputSlice>& slices(Program& program, int64_t index, const Layer& layer,
                                         const Mapping& mapping, Range channels);

  /// Fills in the program's weights. That is most of emission's work, so only the chosen plan does.
  /// `codes` has each layer's.
  void pack(Program& program, std::span<const std::span<const int8_t>> codes) const;

 private:
  struct Compact {
    int64_t index = 0;  // Of the layer, in the program's table.
    const Layer* layer = nullptr;
    const ConvShape* shape = nullptr;
    KernelSlice slice;
    int64_t offset = 0;
  };

  struct Cut {
    Rectangle rectangle;
    std::vector<WritePart> writes;
  };

  /// A depthwise layer has hundreds of slices with one tile.
  const std::vector<Cut>& cuts(const Tile& tile, const Target& target);

  const Target* target_;
  std::map<Tile, std::vector<Cut>> cuts_;
  std::map<std::pair<int64_t, Range>, std::vector<OutputSlice>> slices_;
  std::vector<Compact> compacts_;
};

}  // namespace cimc::inline backend
