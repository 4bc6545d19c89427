#pragma once

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "machine/asm/assembly.h"
#include "machine/isa/cursor.h"
#include "machine/isa/opcodes.h"

namespace cimc {

/// Well-formed code whose numbers have every width. It is not meant to pass the verifier.
class RandomCode {
 public:
  explicit RandomCode(uint64_t seed) : random_(seed) {}

  Queue queue(Unit unit, int32_t depth = 0) {
    Queue statements;
    for (int64_t length = 1 + below(4); length > 0; --length) {
      if (depth < 4 && below(3) == 0) {
        statements.emplace_back(Loop{1 + below(3), queue(unit, depth + 1)});
      } else {
        statements.emplace_back(instruction(unit, depth));
      }
    }
    return statements;
  }

 private:
  int64_t below(int64_t end) { return static_cast<int64_t>(random_() % end); }

  int64_t number() {
    return below(2) ? 0 : static_cast<int32_t>(random_()) >> below(32) << below(4) * 5;
  }

  Instruction instruction(Unit unit, int32_t depth) {
    size_t opcode = below(kOpcodeCount);
    while (opcodes()[opcode].unit != unit) opcode = below(kOpcodeCount);
    Instruction result{.piece = number()};
    std::vector<int32_t> steppable{kPieceNumber};
    Numbers numbers{};
    for (int32_t i = 0; i < std::ssize(opcodes()[opcode].fields); ++i) {
      numbers[i] = number();
      steppable.push_back(i);
      if (below(8) != 0) continue;
      result.rings.push_back({i, {numbers[i] = below(1000), 1000 + below(9)}});
    }
    result.operation = make_operation(opcode, numbers);
    for (EngineId engine = 0, rarity = 1 + below(8); engine < engine_count(4); ++engine) {
      if (below(rarity) != 0) continue;
      steppable.push_back(kFirstWaitNumber + static_cast<int32_t>(result.waits.size()));
      result.waits.push_back({engine, below(2) ? below(4) : number()});
    }
    for (int32_t loop = 0; loop < depth; ++loop) {
      for (const int32_t which : steppable) {
        if (const int64_t by = number(); by != 0) result.steps.push_back({loop, which, by});
      }
    }
    std::ranges::sort(result.steps);
    return result;
  }

  std::mt19937_64 random_;
};

/// Each instruction that runs, as text.
inline std::vector<std::string> listing(const Queue& queue) {
  std::vector<std::string> lines;
  for (Cursor cursor(queue); !cursor.done(); cursor.next()) lines.push_back(to_text(*cursor));
  return lines;
}

}  // namespace cimc
