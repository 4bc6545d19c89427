#pragma once

// The loop program: the top-level graph of one segment. Its instruction nodes stand in nested
// loops, in an order in which they could run one by one. Each names the data nodes that it reads
// and writes, which are spans of buffers that have no addresses yet.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "machine/isa/opcodes.h"

namespace cimc::inline backend {

/// The last three are each core's own.
enum class Memory : uint8_t { kDram, kSram, kWeightBuffer, kLocal, kAccumulators, kArrays };

using BufferId = int32_t;
inline constexpr BufferId kNoBuffer = -1;

struct Buffer {
  std::string name;
  Memory memory = Memory::kSram;
  int64_t size = 0;
  bool wraps = false;   // It is a ring: offsets count on for ever, and are taken modulo the size.
  bool is_map = false;  // Within a piece, each of its bytes is written once.
  Range layers;         // In DRAM and the SRAM, its bytes are its own only while these run.
  BufferId overwrites = kNoBuffer;  // A buffer whose bytes it takes over.
  int64_t address = 0;
};

/// Which field of an instruction holds the offset into a buffer.
enum class Role : uint8_t { kSource, kDestination, kOperand, kPartials, kArray };
inline constexpr size_t kRoles = 5;

/// The field's index in the instruction's numbers.
int32_t field_of(size_t opcode, Role role);
bool writes(size_t opcode, Role role);

struct DataNode {
  Role role = Role::kSource;
  BufferId buffer = kNoBuffer;
  Range span;  // In a map, whole rows.
};

/// An instruction, or the head of a loop around the nodes that follow it.
struct Node {
  static constexpr int32_t kLoop = -1;
  /// The instruction's fields and its piece, as a Step counts them, and then each role's span.
  static constexpr int32_t kFirstSpan = kPieceNumber + 1, kNumbers = kFirstSpan + 2 * kRoles;
  using Numbers = std::array<int64_t, kNumbers>;

  int32_t opcode = kLoop;
  int32_t engine = 0;
  std::array<BufferId, kRoles> buffers{kNoBuffer, kNoBuffer, kNoBuffer, kNoBuffer, kNoBuffer};
  Numbers numbers{};
  std::vector<Wait> waits;  // Their counts are the numbers from kNumbers on.
  std::vector<Step> steps;
  bool follows_fetches = false;  // Though it shares no data with them.

  static Range span(const Numbers& numbers, size_t role) {
    return {numbers[kFirstSpan + 2 * role], numbers[kFirstSpan + 2 * role + 1]};
  }

  static Node loop(int64_t rounds, int64_t length, int64_t height = 0) {
    return {.numbers = {rounds, length, height}};
  }
  bool is_loop() const { return opcode == kLoop; }
  int64_t rounds() const { return numbers[0]; }
  size_t length() const { return numbers[1]; }   // Of its body, in nodes.
  int64_t height() const { return numbers[2]; }  // How deep loops nest in it, itself included.
};

using Nest = std::vector<Node>;

struct LoopProgram {
  std::vector<Buffer> buffers;
  Nest nest;

  BufferId add(Buffer buffer) {
    buffers.push_back(std::move(buffer));
    return static_cast<BufferId>(buffers.size() - 1);
  }
};

/// The least and the greatest value of one of a node's numbers. `rounds` has those of the loops
/// around it, the outermost first.
Range values_of(const Node& node, int32_t number, std::span<const int64_t> rounds);

/// Calls `visit(node, rounds)` for each instruction node, with the rounds of the loops around it.
void for_each_instruction(const Nest& nest, auto visit) {
  std::vector<int64_t> rounds;
  std::vector<size_t> ends;
  for (size_t i = 0; i < nest.size(); ++i) {
    for (; !ends.empty() && ends.back() == i; ends.pop_back()) rounds.pop_back();
    if (nest[i].is_loop()) {
      rounds.push_back(nest[i].rounds());
      ends.push_back(i + 1 + nest[i].length());
    } else {
      visit(nest[i], std::span<const int64_t>(rounds));
    }
  }
}

std::string to_string(const LoopProgram& program);

/// Checks that loops nest, and that each data node stays within its buffer in every round. A breach
/// is an internal error that names `after_pass`.
void verify(const LoopProgram& program, std::string_view after_pass);

}  // namespace cimc::inline backend
