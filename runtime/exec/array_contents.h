#pragma once

// Weights do not depend on samples, so Loads and Writes run when a program is decoded. They
// move no bytes then: we follow where each byte of the weight buffer and each cell came from.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "machine/format/program.h"

namespace cimc::inline runtime {

/// Rows of a sub-operator that were written from one source.
struct Patch {
  Range rows;                     // Of the tile's matrix.
  const int8_t* store = nullptr;  // Byte `i` of the compact form is store[origin + i].
  int64_t origin = 0;

  auto operator<=>(const Patch&) const = default;
};

/// What a Mac finds in its sub-operator's rectangle. The verifier has made sure that all of it was
/// written there for that sub-operator.
struct ArrayContents {
  int64_t sub = 0;
  std::vector<Patch> patches;  // From top to bottom.

  auto operator<=>(const ArrayContents&) const = default;
};

/// The cells in row-major order, and slack.
std::vector<int16_t> cells_of(const ArrayContents& contents, const Program& program);

class ContentsTracker {
 public:
  explicit ContentsTracker(const Program& program);

  /// `ring` is that of their access to the weight buffer.
  void load(const Load& load, const std::optional<Range>& ring);
  void write(int64_t core, const Write& write, const std::optional<Range>& ring);

  /// The number of the contents at a seat. Equal contents have the same number.
  int64_t contents_at(int64_t core, const Seat& seat);
  const ArrayContents& contents(int64_t number) const { return *contents_[number]; }

 private:
  struct Loaded {
    int64_t end = 0, shift = 0;  // The shift leads from the weight buffer to DRAM.
  };
  struct Occupant {
    std::vector<Patch> patches;
    std::optional<int64_t> number;  // Once a Mac has seen these patches.
  };

  Occupant& occupant_of(int64_t core, const Seat& seat);
  void split_loaded(int64_t address);
  void load_run(const Load& load);
  void find_source(Range span, int64_t address, const std::optional<Range>& ring, Patch& patch);

  const Program& program_;
  std::map<int64_t, Loaded> loaded_;                      // By address in the weight buffer.
  std::map<std::array<int64_t, 5>, Occupant> occupants_;  // By core and seat.
  std::map<std::array<int64_t, 3>, Range> spans_;         // By a Write's sub-operator and rows.
  /// Copies of the spans that were not loaded in one piece, by their pieces.
  std::map<std::vector<std::array<int64_t, 3>>, std::vector<int8_t>> gathered_;
  std::map<ArrayContents, int64_t> numbers_;
  std::vector<const ArrayContents*> contents_;
};

}  // namespace cimc::inline runtime
