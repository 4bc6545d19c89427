#pragma once

// Commands hold only changes, so the same ones recur: in the rows of a layer, in layers of one
// shape, and on every core. A call stands for words that the image already has.

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "machine/image/words.h"

namespace cimc::inline machine {

/// Appends the queues of one image, with calls wherever they save room.
class CodePacker {
 public:
  struct Placed {
    int64_t address = 0;
    bool starts_call = false;  // Then that call is the next word of its queue.
  };

  explicit CodePacker(std::vector<Word>& image);

  /// Gives where the sequencer finds each command.
  std::vector<Placed> append(std::span<const Word> commands);

 private:
  Range longest_match(std::span<const Word> commands) const;
  void remember_last_words();

  std::vector<Word>& image_;
  std::vector<int32_t> latest_;    // By hash: the last address at which such words start.
  std::vector<int32_t> previous_;  // By address: the one before it with the same hash.
};

/// The commands of the queue at `words`, with each call replaced by those that it stands for. They
/// come off `budget`, which must not run out.
std::vector<Word> expand_calls(std::span<const Word> image, Range words, int64_t& budget,
                               std::string_view where);

}  // namespace cimc::inline machine
