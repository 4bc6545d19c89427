#include "backend/loops/encode.h"

#include <algorithm>

namespace cimc::inline backend {
namespace {

/// Makes the field an address. It needs a ring only if some round goes past the buffer's end.
void place_field(Numbers& fields, Instruction& instruction, const Node& node, size_t role,
                 const Buffer& buffer, std::span<const int64_t> rounds) {
  const int32_t field = field_of(node.opcode, static_cast<Role>(role));
  const int32_t begin = Node::kFirstSpan + 2 * static_cast<int32_t>(role);
  const int64_t laps = buffer.wraps ? fields[field] / buffer.size * buffer.size : 0;
  fields[field] += buffer.address - laps;
  if (!buffer.wraps || (values_of(node, begin, rounds).begin >= laps &&
                        values_of(node, begin + 1, rounds).end <= laps + buffer.size)) {
    return;
  }
  bool moves = false;
  for (Step& step : instruction.steps) {
    if (step.number != field) continue;
    step.by %= buffer.size;
    moves |= step.by != 0;
  }
  const bool grows = std::ranges::any_of(node.steps, [&](const Step& step) {
    return step.number == begin + 1 && step.by % buffer.size != 0;
  });
  if (moves || grows || node.numbers[begin + 1] > laps + buffer.size)
    instruction.rings.push_back({field, Range{0, buffer.size}.shifted(buffer.address)});
}

Instruction encode(const Node& node, std::span<const Buffer> buffers,
                   std::span<const int64_t> rounds) {
  Instruction instruction{.waits = node.waits, .piece = node.numbers[kPieceNumber]};
  for (Step step : node.steps) {
    if (step.number >= Node::kFirstSpan && step.number < Node::kNumbers) continue;
    if (step.number >= Node::kNumbers) step.number += kFirstWaitNumber - Node::kNumbers;
    instruction.steps.push_back(step);
  }
  Numbers fields;
  std::copy_n(node.numbers.begin(), fields.size(), fields.begin());
  for (size_t role = 0; role < kRoles; ++role) {
    if (node.buffers[role] != kNoBuffer)
      place_field(fields, instruction, node, role, buffers[node.buffers[role]], rounds);
  }
  instruction.operation = make_operation(node.opcode, fields);
  std::erase_if(instruction.steps, [](const Step& step) { return step.by == 0; });
  std::ranges::sort(instruction.steps);
  std::ranges::sort(instruction.rings);
  return instruction;
}

Queue encode(std::span<const Node> nest, std::span<const Buffer> buffers,
             std::vector<int64_t>& rounds) {
  Queue queue;
  for (size_t i = 0; i < nest.size(); ++i) {
    const Node& node = nest[i];
    if (!node.is_loop()) {
      queue.emplace_back(encode(node, buffers, rounds));
      continue;
    }
    rounds.push_back(node.rounds());
    queue.emplace_back(
        Loop{node.rounds(), encode(nest.subspan(i + 1, node.length()), buffers, rounds)});
    rounds.pop_back();
    i += node.length();
  }
  return queue;
}

}  // namespace

std::vector<Queue> encode(std::span<const Nest> nests, std::span<const Buffer> buffers) {
  std::vector<Queue> queues;
  std::vector<int64_t> rounds;
  for (const Nest& nest : nests) queues.push_back(encode(nest, buffers, rounds));
  return queues;
}

}  // namespace cimc::inline backend
