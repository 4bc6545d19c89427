#pragma once

// Weights do not depend on samples, so Loads and Writes run once, when a program is decoded. They
// move no bytes then: we follow where each byte of the weight buffer and each cell came from.

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "machine/program.h"

namespace cimc {

/// A rectangle of cells that holds a part of a tile's matrix.
struct Patch {
  Range rows, cols;
  int64_t row_shift = 0, col_shift = 0;  // Lead from a cell to its place in the matrix.
  int64_t sub = 0;                       // That names the tile.
  const int8_t* store = nullptr;         // Byte `i` of the compact form is store[origin + i].
  int64_t origin = 0;

  auto operator<=>(const Patch&) const = default;
};

/// What a Mac finds in its sub-operator's rectangle, counted from that rectangle's first cell.
struct Image {
  int64_t sub = 0;
  std::vector<Patch> patches;

  auto operator<=>(const Image&) const = default;
};

/// Whether each cell was written for the place in the tile that the Mac gives it. Then only cells
/// that link an input to an output through a tap can hold a weight.
bool is_regular(const Image& image, const Program& program);

/// The image's cells in row-major order, and slack.
std::vector<int16_t> cells_of(const Image& image, const Program& program);

class ImageTracker {
 public:
  explicit ImageTracker(const Program& program);

  /// Empties the chip, but for the preloaded arrays.
  void start_segment();
  void load(const Load& load);
  void write(int64_t core, const Write& write);

  /// The number of the image at a seat. Equal images have the same number.
  int64_t image_at(int64_t core, const Seat& seat);
  const Image& image(int64_t number) const { return *images_[number]; }

 private:
  struct Loaded {
    int64_t end = 0, shift = 0;  // The shift leads from the weight buffer to DRAM.
  };
  struct Array {
    std::vector<Patch> patches;                      // Disjoint.
    std::map<std::array<int64_t, 3>, int64_t> seen;  // Images since the last write, by seat.
  };

  Array& array_at(int64_t core, const Seat& seat);
  Patch whole_patch(const Seat& seat) const;
  void split_loaded(int64_t address);
  void find_source(Range span, int64_t address, Patch& patch);
  static void place(Array& array, const Patch& patch);

  const Program& program_;
  std::map<int64_t, Loaded> loaded_;  // By address in the weight buffer.
  std::vector<Array> arrays_;
  std::map<std::array<int64_t, 3>, Range> spans_;  // By a Write's sub-operator and rows.
  /// Copies of the spans that were not loaded in one piece, by their pieces.
  std::map<std::vector<std::array<int64_t, 3>>, std::vector<int8_t>> gathered_;
  std::map<Image, int64_t> numbers_;
  std::vector<const Image*> images_;
};

}  // namespace cimc
