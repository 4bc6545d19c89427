#include "backend/emit/top_graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "machine/isa/limits.h"
#include "support/error.h"

namespace cimc::inline backend {
namespace {

constexpr int64_t kMemories = 6;

/// Queues run in order, so only the latest count of each engine matters.
void keep_latest(std::vector<Wait>& waits, Wait wait) {
  const auto known = std::ranges::find(waits, wait.engine, &Wait::engine);
  if (known == waits.end()) {
    waits.push_back(wait);
  } else {
    known->count = std::max(known->count, wait.count);
  }
}

bool overlap(const DataAccess& a, const DataAccess& b) {
  return overlap(a.cols, b.cols) && overlap(a.channels, b.channels) && overlap(a.images, b.images);
}

}  // namespace

void check_instruction_count(int64_t count) {
  constexpr int64_t kMaxUnrolled = 1 << 22;
  if (count > kMaxUnrolled) {
    throw Error(
        "the program", fmt::format("it would run over {} instructions", kMaxUnrolled),
        "use a smaller input or batch, or a target with larger local buffers and accumulators");
  }
}

TopGraph::TopGraph(int64_t cores)
    : occupants_(cores * kMemories),
      code_(engine_count(cores)),
      awaited_(code_.size(), std::vector<int64_t>(code_.size())) {}

void TopGraph::set_piece(int64_t piece) {
  piece_ = piece;
  urgent_fetches_ = opening_fetches_;
}

DataId TopGraph::add_data() {
  data_.emplace_back();
  return static_cast<DataId>(data_.size() - 1);
}

DataId TopGraph::claim(Memory memory, int64_t core, Range addresses) {
  const DataId id = add_data();
  if (addresses.empty()) return id;
  auto& occupants = occupants_[core * kMemories + static_cast<int64_t>(memory)];
  auto it = occupants.upper_bound(addresses.begin);
  if (it != occupants.begin() && std::prev(it)->second.end > addresses.begin) --it;
  while (it != occupants.end() && it->first < addresses.end) {
    const Occupant old = it->second;
    DataNode& node = data_[old.data];
    node.evicted = true;
    node.writers = {};
    // A node that nothing used has not waited for those before it.
    for (const Wait& use : node.uses.empty() ? node.before : node.uses)
      keep_latest(data_[id].before, use);
    if (it->first < addresses.begin) {
      (it++)->second.end = addresses.begin;
    } else {
      it = occupants.erase(it);
    }
    if (old.end > addresses.end) it = occupants.emplace_hint(it, addresses.end, old);
  }
  occupants.emplace_hint(it, addresses.begin, Occupant{addresses.end, id});
  return id;
}

void TopGraph::add(EngineId engine, const Operation& operation, std::span<const DataAccess> reads,
                   std::span<const DataAccess> writes) {
  check_instruction_count(++instructions_);
  Instruction instruction{.operation = operation, .piece = piece_};
  const Wait done{engine, std::ssize(code_[engine]) + 1};
  const auto await = [&](Wait wait) {
    if (wait.engine == engine || wait.count <= awaited_[engine][wait.engine]) return;
    awaited_[engine][wait.engine] = wait.count;
    keep_latest(instruction.waits, wait);
  };

  for (const DataAccess& read : reads) {
    DataNode& node = data_[read.data];
    ensure(!node.evicted, "data is read after its addresses were reused");
    for (const Writer& writer : node.writers) {
      if (overlap(writer.patch, read)) await(writer.done);
    }
    keep_latest(node.uses, done);
  }
  for (const DataAccess& write : writes) {
    DataNode& node = data_[write.data];
    ensure(!node.evicted, "data is written after its addresses were reused");
    std::ranges::for_each(node.before, await);
    if (std::ranges::any_of(node.writers,
                            [&](const Writer& w) { return overlap(w.patch, write); })) {
      std::ranges::for_each(node.uses, await);
    }
    if (write.cols == DataAccess::kAll) node.writers.clear();
    if (!write.cols.empty()) node.writers.push_back({done, write});
    keep_latest(node.uses, done);
  }
  constexpr EngineId kFetch = engine_id(Unit::kFetch);
  if (engine == engine_id(Unit::kLoad)) await({kFetch, urgent_fetches_});
  if (engine == kFetch && instruction.waits.empty() && opening_fetches_ + 1 == done.count)
    ++opening_fetches_;
  std::ranges::sort(instruction.waits, {}, &Wait::engine);
  code_[engine].push_back(std::move(instruction));
}

std::vector<Queue> TopGraph::queues() && { return std::move(code_); }

Range RingAllocator::take(int64_t size) {
  ensure(size <= addresses_.size(), "a block is larger than its memory");
  // A large block across the middle would be in the way of the next, wherever that went.
  const int64_t half = addresses_.size() / 2, middle = addresses_.begin + half;
  const bool is_large = 3 * size > addresses_.size() && size <= half;
  if (is_large && next_ < middle && next_ + size > middle) next_ = middle;
  if (next_ + size > addresses_.end) next_ = addresses_.begin;
  peak_ = std::min(std::max(peak_, std::exchange(last_size_, size) + size), addresses_.size());
  next_ += size;
  return {next_ - size, next_};
}

}  // namespace cimc::inline backend
