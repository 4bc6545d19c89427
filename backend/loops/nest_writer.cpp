#include "backend/loops/nest_writer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "machine/isa/limits.h"

namespace cimc::inline backend {
namespace {

/// Whether one can be a later round of the other.
bool same_form(const Node& a, const Node& b) {
  if (a.is_loop()) return b.is_loop() && a.numbers == b.numbers && a.height() < kMaxLoopDepth;
  return a.opcode == b.opcode && a.engine == b.engine && a.buffers == b.buffers &&
         a.follows_fetches == b.follows_fetches && a.steps == b.steps &&
         std::ranges::equal(a.waits, b.waits, {}, &Wait::engine, &Wait::engine);
}

bool is_later(const Node& node, const Node& first, const Node& step, int64_t rounds) {
  int64_t differences = 0;
  for (int32_t i = 0; i < Node::kNumbers; ++i)
    differences |= node.numbers[i] - first.numbers[i] - rounds * step.numbers[i];
  for (size_t i = 0; i < node.waits.size(); ++i)
    differences |= node.waits[i].count - first.waits[i].count - rounds * step.waits[i].count;
  return differences == 0;
}

}  // namespace

void NestWriter::add(int64_t core, const Operation& operation,
                     std::initializer_list<DataNode> data) {
  Node& node = nodes_.emplace_back(operation.index(), engine_id(opcode_of(operation).unit, core));
  std::ranges::copy(numbers_of(operation), node.numbers.begin());
  node.numbers[kPieceNumber] = piece_;
  if (operation.index() == kOpcode<Load>) node.follows_fetches = std::exchange(holds_loads_, false);
  for (const auto& [role, buffer, span] : data) {
    if (buffer == kNoBuffer) continue;
    const auto index = static_cast<size_t>(role);
    node.buffers[index] = buffer;
    node.numbers[Node::kFirstSpan + 2 * index] = span.begin;
    node.numbers[Node::kFirstSpan + 2 * index + 1] = span.end;
  }
}

void NestWriter::open_loop() {
  if (depth_ == runs_.size()) runs_.emplace_back();
  Run& run = runs_[depth_++];
  run.begin = nodes_.size();
  run.length = run.rounds = 0;
}

bool NestWriter::continues(const Run& run, size_t at) const {
  if (run.rounds == 0 || nodes_.size() - at != run.length) return false;
  for (size_t i = 0; i < run.length; ++i) {
    const Node &first = nodes_[run.begin + i], &node = nodes_[at + i];
    if (!same_form(first, node)) return false;
    if (run.rounds > 1 && !is_later(node, first, run.second[i], run.rounds)) return false;
  }
  return true;
}

/// Starts a run with the round from `begin` to `at`, and offers it the one after, if there is one.
void NestWriter::restart(Run& run, size_t begin, size_t at) {
  run.begin = begin;
  run.length = at - begin;
  run.rounds = 1;
  if (at < nodes_.size()) end_round();
}

void NestWriter::end_round() {
  Run& run = runs_[depth_ - 1];
  const size_t at = run.begin + (run.rounds == 2 ? 2 : 1) * run.length;
  if (!continues(run, at)) {
    // Any two rounds of one form make a run, so a pair yields its second to a longer one.
    if (run.rounds == 2 && at < nodes_.size()) return restart(run, at - run.length, at);
    const size_t length = nodes_.size() - at;
    fold(run);
    return restart(run, nodes_.size() - length, nodes_.size());
  }
  if (++run.rounds > 2) return nodes_.resize(run.begin + run.length);
  run.second.resize(run.length);
  for (size_t i = 0; i < run.length; ++i) {
    const Node &first = nodes_[run.begin + i], &next = nodes_[at + i];
    Node& step = run.second[i];
    std::ranges::transform(next.numbers, first.numbers, step.numbers.begin(), std::minus{});
    step.waits = next.waits;
    for (size_t w = 0; w < step.waits.size(); ++w) step.waits[w].count -= first.waits[w].count;
  }
}

void NestWriter::fold(Run& run) {
  if (run.rounds < 2 || run.length == 0) return;
  const auto first = nodes_.begin() + static_cast<ptrdiff_t>(run.begin);
  const auto length = static_cast<ptrdiff_t>(run.length);
  if (run.rounds == 2) nodes_.erase(first + length, first + 2 * length);
  int64_t height = 0;
  std::array<size_t, kMaxLoopDepth> ends{};  // Of the loops within the round that are open.
  int32_t loop = 0;
  for (size_t i = 0; i < run.length; ++i) {
    Node& node = nodes_[run.begin + i];
    while (loop > 0 && ends[loop - 1] == i) --loop;
    if (node.is_loop()) {
      ends[loop++] = i + 1 + node.length();
      height = std::max(height, node.height());
      continue;
    }
    const Node& step = run.second[i];
    for (int32_t number = 0; number < Node::kNumbers; ++number) {
      if (step.numbers[number] != 0) node.steps.push_back({loop, number, step.numbers[number]});
    }
    for (int32_t w = 0; w < std::ssize(step.waits); ++w) {
      if (step.waits[w].count != 0)
        node.steps.push_back({loop, Node::kNumbers + w, step.waits[w].count});
    }
  }
  nodes_.insert(first, Node::loop(run.rounds, length, height + 1));
}

void NestWriter::close_loop() { fold(runs_[--depth_]); }

}  // namespace cimc::inline backend
