#include "backend/memory/allocate.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <vector>

namespace cimc::inline backend {
namespace {

/// A buffer, and those that take over its bytes one after another.
struct Block {
  int64_t size = 0;
  Range layers;
  std::vector<Buffer*> buffers;
  int64_t address = 0;
};

/// Puts each block, in order, in the smallest gap among those that live within `margin` layers of
/// it, or else above them. Gives the end of the highest.
int64_t pack(std::span<Block> blocks, int64_t margin, int64_t capacity) {
  int64_t top = 0;
  std::vector<Range> taken;
  for (size_t i = 0; i < blocks.size(); ++i) {
    Block& block = blocks[i];
    taken.clear();
    for (const Block& other : blocks.first(i)) {
      if (overlap({block.layers.begin - margin, block.layers.end + margin}, other.layers))
        taken.push_back(Range{0, other.size}.shifted(other.address));
    }
    std::ranges::sort(taken);
    Range best{0, INT64_MAX};
    int64_t end = 0;
    const auto offer = [&](Range gap) {
      if (gap.size() >= block.size && gap.size() < best.size()) best = gap;
    };
    for (const Range& other : taken) {
      offer({end, other.begin});
      end = std::max(end, other.end);
    }
    offer({end, capacity});
    block.address = best.end == INT64_MAX ? end : best.begin;
    // Against the top, a block leaves one gap where it would leave two once its neighbours end.
    if (best.end == capacity && end > 0 && capacity < INT32_MAX)
      block.address = capacity - block.size;
    top = std::max(top, block.address + block.size);
  }
  return top;
}

}  // namespace

int64_t allocate(std::span<Buffer> buffers, Memory memory, int64_t capacity) {
  std::vector<Block> blocks;
  std::vector<size_t> block_of(buffers.size());
  for (const auto& [index, buffer] : buffers | std::views::enumerate) {
    if (buffer.memory != memory) continue;
    block_of[index] = buffer.overwrites == kNoBuffer ? blocks.size() : block_of[buffer.overwrites];
    Block& block =
        buffer.overwrites == kNoBuffer ? blocks.emplace_back(buffer.size) : blocks[block_of[index]];
    block.layers = hull(block.layers, buffer.layers);
    block.buffers.push_back(&buffer);
  }
  // Bytes that rest for a layer never make their next writer wait, so that is tried first.
  constexpr int kMostTries = 48;
  std::ranges::stable_sort(blocks, std::greater{},
                           [](const Block& b) { return b.size * b.layers.size(); });
  int64_t least = INT64_MAX;
  for (int tries = 0; tries < kMostTries && least > capacity; ++tries) {
    const int64_t top = pack(blocks, tries == 0 && memory == Memory::kSram ? 1 : 0, capacity);
    least = std::min(least, top);
    for (const Block& block : blocks) {
      for (Buffer* buffer : block.buffers) buffer->address = block.address;
    }
    // Those that found no room choose earlier the next time.
    if (tries > 0)
      std::ranges::stable_partition(blocks,
                                    [&](const Block& b) { return b.address + b.size > capacity; });
  }
  return least;
}

}  // namespace cimc::inline backend
