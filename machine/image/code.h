#pragma once

// One engine's code as words.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "machine/image/words.h"

namespace cimc::inline machine {

/// The words that the sequencer reads on its way to one written instruction, and after the last.
struct InstructionWords {
  Range words;        // In the image.
  int64_t reads = 0;  // Of those words, in all rounds together.
};

/// Appends a queue's words, and gives those of each instruction as it is written. Numbers are taken
/// modulo 2^32. Throws Error for code that has no such form, which the verifier refuses too.
std::vector<InstructionWords> encode_queue(const Queue& queue, EngineId engine, Part part,
                                           const std::vector<LayerParameters>& layers,
                                           std::vector<Word>& out);

/// What a file's code may still take of the limits.
struct CodeBudget {
  int64_t statements = kMaxStatements, modifiers = kMaxModifiers;
};

/// Waits come out sorted. Without notes, the numbers that they hold have their defaults.
Queue decode_queue(std::span<const Word> image, std::span<const Word> notes, EngineId engine,
                   const std::vector<LayerParameters>& layers, CodeBudget& budget,
                   std::string_view where);

}  // namespace cimc::inline machine
