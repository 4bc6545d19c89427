#pragma once

// One engine's code as commands, before any of them are shared by calls.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "machine/image/words.h"

namespace cimc::inline machine {

struct QueueCommands {
  std::vector<Word> words;
  std::vector<int32_t> runs;  // How often the sequencer passes each word.
  /// For each instruction as it is written, the end of the words that lead up to it. The last has
  /// all the rest.
  std::vector<int64_t> ends;
};

/// Numbers are taken modulo 2^32. Throws Error for code that has no such form, which the verifier
/// refuses too.
QueueCommands encode_queue(const Queue& queue, EngineId engine, Part part,
                           const std::vector<LayerParameters>& layers);

/// What a file's code may still take of the limits.
struct CodeBudget {
  int64_t statements = kMaxStatements, modifiers = kMaxModifiers;
};

/// Waits come out sorted. Without notes, the numbers that they hold have their defaults.
Queue decode_queue(std::span<const Word> image, std::span<const Word> notes, EngineId engine,
                   const std::vector<LayerParameters>& layers, CodeBudget& budget,
                   std::string_view where);

}  // namespace cimc::inline machine
