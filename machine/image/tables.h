#pragma once

// Layers and tiles as records of words. docs/image.md specifies them.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "machine/image/words.h"

namespace cimc::inline machine {

/// What picks the part of a list that an instruction reads.
enum class ListAxis : uint8_t { kWhole, kChannel, kRow, kCol, kLookup };

/// Where a layer's record lies in the image. All ranges count words.
struct LayerWords {
  struct List {
    Range words;
    ListAxis axis = ListAxis::kWhole;
    int64_t bytes_each = 0;  // For one channel, row or column.
  };

  Range head;        // Single numbers, and the lists that repeat one.
  Range input_zero;  // Empty if the head holds it.
  std::vector<List> lists;
};

/// These append a record. A tile's also names its layer.
LayerWords encode_layer(const LayerParameters& layer, std::vector<Word>& out);
void encode_tile(const SubOperator& sub, std::vector<Word>& out);

/// How many numbers a layer's lists hold. The longest has `longest`.
struct TableEntries {
  int64_t total = 0, longest = 0;
};
TableEntries count_entries(const LayerParameters& layer);

/// These read the record at the start of `words`. `budget` counts entries of lists.
LayerParameters decode_layer(std::span<const Word> words, int64_t& budget, std::string_view where);
void decode_tile(std::span<const Word> words, SubOperator& sub, std::string_view where);

}  // namespace cimc::inline machine
