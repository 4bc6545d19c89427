#include "machine/image/calls.h"

#include <algorithm>
#include <utility>

#include "machine/format/bytes.h"

namespace cimc::inline machine {
namespace {

/// Calls cannot be called, so short ones would break up the words that longer ones could share.
constexpr int64_t kShortestCall = 4;
constexpr int kHashBits = 15, kMostCandidates = 16;
constexpr int32_t kNone = -1;

size_t hash_of(const Word* words) {
  uint64_t hash = 0;
  for (int64_t i = 0; i < kShortestCall; ++i) hash = (hash + words[i]) * 0x9E3779B97F4A7C15;
  return hash >> (64 - kHashBits);
}

bool is_call(Word word) { return (word & ~kJumpNumber.mask()) == jump(Jump::kCall); }

}  // namespace

CodePacker::CodePacker(std::vector<Word>& image) : image_(image), latest_(1 << kHashBits, kNone) {}

Range CodePacker::longest_match(std::span<const Word> commands) const {
  Range best;
  if (std::ssize(commands) < kShortestCall) return best;
  commands = commands.first(std::min<size_t>(commands.size(), kCallLength.mask()));
  int32_t start = latest_[hash_of(commands.data())];
  for (int tries = 0; tries < kMostCandidates && start != kNone; ++tries) {
    if (image_.size() - start > kCallDistance.mask()) break;
    const auto end = std::ranges::mismatch(commands, std::span(image_).subspan(start)).in1;
    const int64_t length = end - commands.begin();
    if (length > best.size()) best = {start, start + length};
    start = previous_[start];
  }
  return best;
}

void CodePacker::remember_last_words() {
  const auto start = static_cast<int32_t>(std::ssize(image_) - kShortestCall);
  previous_.resize(start + 1);
  previous_[start] = std::exchange(latest_[hash_of(&image_[start])], start);
}

std::vector<CodePacker::Placed> CodePacker::append(std::span<const Word> commands) {
  std::vector<Placed> placed;
  placed.reserve(commands.size());
  for (int64_t plain = 0; placed.size() < commands.size();) {
    const Range match = longest_match(commands.subspan(placed.size()));
    if (match.size() < kShortestCall) {
      image_.push_back(commands[placed.size()]);
      placed.push_back({std::ssize(image_) - 1});
      if (++plain >= kShortestCall) remember_last_words();
      continue;
    }
    for (int64_t at = match.begin; at < match.end; ++at) placed.push_back({at, at == match.begin});
    image_.push_back(jump(Jump::kCall) | kCallLength.pack(match.size()) |
                     kCallDistance.pack(std::ssize(image_) - match.begin));
    plain = 0;
  }
  return placed;
}

std::vector<Word> expand_calls(std::span<const Word> image, Range words, int64_t& budget,
                               std::string_view where) {
  std::vector<Word> commands;
  for (int64_t at = words.begin; at < words.end; ++at) {
    std::span<const Word> part = image.subspan(at, 1);
    if (is_call(image[at])) {
      const int64_t distance = kCallDistance.get(image[at]), length = kCallLength.get(image[at]);
      if (distance > at || length > distance) refuse_malformed(where, "a call leads nowhere");
      part = image.subspan(at - distance, length);
      if (std::ranges::any_of(part, is_call)) refuse_malformed(where, "a call is called");
    }
    if ((budget -= std::ssize(part)) < 0) refuse_malformed(where, "it has too many commands");
    commands.append_range(part);
  }
  return commands;
}

}  // namespace cimc::inline machine
