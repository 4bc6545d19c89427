#include "backend/loops/loop_program.h"

#include <fmt/format.h>

#include <algorithm>

#include "machine/asm/assembly.h"
#include "machine/isa/limits.h"
#include "support/error.h"

namespace cimc::inline backend {
namespace {

constexpr std::array<std::string_view, kRoles> kRoleFields{"src", "dst", "operand", "partial",
                                                           "array"};

std::string describe(const Node& node, const LoopProgram& program) {
  std::string text =
      fmt::format("{} {}", engine_name(node.engine), opcodes()[node.opcode].mnemonic);
  for (size_t role = 0; role < kRoles; ++role) {
    if (node.buffers[role] == kNoBuffer) continue;
    const Range span = Node::span(node.numbers, role);
    text += fmt::format(" {}={}[{}:{}]", kRoleFields[role],
                        program.buffers[node.buffers[role]].name, span.begin, span.end);
    for (const Step& step : node.steps) {
      if (step.number == Node::kFirstSpan + 2 * static_cast<int32_t>(role))
        text += fmt::format("{:+}@{}", step.by, step.loop);
    }
  }
  return text;
}

}  // namespace

int32_t field_of(size_t opcode, Role role) {
  static const auto kFields = [] {
    std::array<std::array<int32_t, kRoles>, kOpcodeCount> all{};
    for (size_t i = 0; i < kOpcodeCount; ++i) {
      const std::vector<FieldInfo>& fields = opcodes()[i].fields;
      std::ranges::transform(kRoleFields, all[i].begin(), [&](std::string_view name) {
        return static_cast<int32_t>(std::ranges::find(fields, name, &FieldInfo::name) -
                                    fields.begin());
      });
    }
    return all;
  }();
  return kFields[opcode][static_cast<size_t>(role)];
}

bool writes(size_t opcode, Role role) {
  const bool clears = opcode == kOpcode<Drain> && role == Role::kSource;
  return role == Role::kDestination || clears || (opcode == kOpcode<Write> && role == Role::kArray);
}

Range values_of(const Node& node, int32_t number, std::span<const int64_t> rounds) {
  Range values{node.numbers[number], node.numbers[number]};
  for (const Step& step : node.steps) {
    if (step.number != number) continue;
    (step.by < 0 ? values.begin : values.end) +=
        step.by * (rounds[rounds.size() - 1 - step.loop] - 1);
  }
  return values;
}

std::string to_string(const LoopProgram& program) {
  std::string text;
  std::vector<size_t> ends;
  for (size_t i = 0; i < program.nest.size(); ++i) {
    const Node& node = program.nest[i];
    std::erase(ends, i);
    text += std::string(2 * ends.size(), ' ');
    text +=
        node.is_loop() ? fmt::format("loop {}\n", node.rounds()) : describe(node, program) + '\n';
    if (node.is_loop()) ends.push_back(i + 1 + node.length());
  }
  return text;
}

void verify(const LoopProgram& program, std::string_view after_pass) {
  for_each_instruction(program.nest, [&](const Node& node, std::span<const int64_t> rounds) {
    const auto require = [&](bool holds, std::string_view fault) {
      if (!holds)
        internal_error(
            fmt::format("after {}, `{}` {}", after_pass, describe(node, program), fault));
    };
    require(std::ssize(rounds) <= kMaxLoopDepth, "is nested too deeply");
    require(
        std::ranges::all_of(node.steps, [&](const Step& s) { return s.loop < std::ssize(rounds); }),
        "steps in a loop that is not around it");
    for (size_t role = 0; role < kRoles; ++role) {
      if (node.buffers[role] == kNoBuffer) continue;
      const Buffer& buffer = program.buffers[node.buffers[role]];
      const int32_t begin = Node::kFirstSpan + 2 * static_cast<int32_t>(role);
      require(values_of(node, begin, rounds).begin >= 0, "starts before its buffer");
      require(buffer.wraps ? Node::span(node.numbers, role).size() <= buffer.size
                           : values_of(node, begin + 1, rounds).end <= buffer.size,
              "leaves its buffer");
    }
  });
}

}  // namespace cimc::inline backend
