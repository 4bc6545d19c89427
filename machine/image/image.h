#pragma once

// What the chip fetches to run a program: its instructions and its parameter table, as 32-bit
// words. docs/image.md specifies it.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "machine/image/code.h"
#include "machine/image/tables.h"

namespace cimc::inline machine {

/// The words, and where each thing lies among them. All ranges count words.
struct ProgramImage {
  /// What a sequencer reads on its way to each instruction, by its position in the queue.
  struct Code {
    Range words;
    std::vector<Range> parts;         // Calls make several of one instruction's words.
    std::vector<int32_t> first_part;  // One more marks the end.
    std::vector<int64_t> words_read;  // In all rounds together.

    std::span<const Range> parts_of(int64_t position) const {
      return {parts.data() + first_part[position], parts.data() + first_part[position + 1]};
    }
  };
  /// The prologue or a segment.
  struct Routine {
    Range directory;
    std::vector<Code> queues;  // By engine.
  };
  struct Sub {
    Range entry, tile;
  };

  std::vector<Word> words;
  Range header;
  Routine prologue;
  std::vector<Routine> segments;
  int64_t layer_list = 0;  // It has a word for each layer.
  std::vector<LayerWords> layers;
  std::vector<Sub> subs;
  int64_t code_words = 0;  // Of all queues.
};

/// Part::kNotes has the same layout, without tables.
ProgramImage build_image(const Program& program, Part part = Part::kImage);

/// Fills in the tables and the code of a program that has its target and its steps. The notes may
/// be empty.
void read_image(std::span<const Word> image, std::span<const Word> notes, Program& program,
                std::string_view where);

}  // namespace cimc::inline machine
