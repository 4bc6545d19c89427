#include "machine/isa/isa.h"

#include <gmock/gmock.h>

#include <random>

#include "machine/asm/assembly.h"
#include "machine/asm/code_parser.h"
#include "machine/format/encoding.h"
#include "machine/isa/limits.h"
#include "machine/isa/opcodes.h"

namespace cimc {
namespace {

using Code = std::vector<Instruction>;

std::vector<std::string> listing(const Code& code) {
  std::vector<std::string> lines;
  for (const Instruction& instruction : code) lines.push_back(to_text(instruction));
  return lines;
}

Queue through_bytes(const Queue& queue) {
  const std::string bytes = encode_queue(queue);
  ByteReader in(bytes, "code");
  int64_t budget = kMaxInstructions;
  return decode_queue(in, budget);
}

/// Numbers of every width, many of them zero.
Instruction random_instruction(std::mt19937_64& random, size_t opcode, size_t waits) {
  const auto number = [&] {
    return random() % 2 ? 0 : static_cast<int64_t>(random()) >> random() % 64;
  };
  Numbers numbers;
  std::ranges::generate(numbers, number);
  Instruction instruction{make_operation(opcode, numbers), {}, number()};
  for (size_t i = 0; i < waits; ++i) instruction.waits.emplace_back(3 * i, number());
  return instruction;
}

Queue random_queue(std::mt19937_64& random) {
  Queue queue(10);
  for (Loop& loop : queue) {
    loop.count = 1 + static_cast<int64_t>(random() % 5);
    for (size_t length = random() % 6; length > 0; --length) {
      const size_t opcode = random() % kOpcodeCount, waits = random() % 3;
      loop.body.push_back(random_instruction(random, opcode, waits));
      if (loop.count > 1) loop.steps.push_back(random_instruction(random, opcode, waits));
    }
  }
  return queue;
}

Instruction load(int64_t src, std::vector<Wait> waits = {}) {
  return {Load{.src = src, .bytes = 8}, std::move(waits)};
}

TEST(Instructions, EachFieldHasItsOwnPlace) {
  for (size_t opcode = 0; opcode < kOpcodeCount; ++opcode) {
    Numbers numbers{};
    std::iota(numbers.begin(), numbers.begin() + std::ssize(opcodes()[opcode].fields), 10);
    EXPECT_EQ(numbers_of(make_operation(opcode, numbers)), numbers);
  }
}

TEST(Instructions, PrintAndParse) {
  std::mt19937_64 random(1);
  for (size_t i = 0; i < 200; ++i) {
    const Instruction instruction = random_instruction(random, i % kOpcodeCount, i % 4);
    const std::string text = to_text(instruction);
    const EngineId engine = engine_id(opcode_of(instruction.operation).unit);
    const Instruction parsed = unroll(parse_queue(Lexer(text, "a.s"), engine, 11)).at(0);
    EXPECT_EQ(numbers_of(parsed.operation), numbers_of(instruction.operation));
    EXPECT_EQ(to_text(parsed), text);
  }
}

TEST(Instructions, EncodeAndDecode) {
  std::mt19937_64 random(2);
  for (int i = 0; i < 50; ++i) {
    const Queue queue = random_queue(random);
    EXPECT_EQ(listing(unroll(through_bytes(queue))), listing(unroll(queue)));
    EXPECT_EQ(encode_queue(through_bytes(queue)), encode_queue(queue));
  }
}

TEST(Loops, UnrollingUndoesRolling) {
  std::mt19937_64 random(3);
  for (int i = 0; i < 50; ++i) {
    const Code code = unroll(random_queue(random));
    EXPECT_EQ(listing(unroll(roll_loops(code))), listing(code));
  }
}

TEST(Loops, AddressesAndWaitsStep) {
  Code code = {load(999)};
  for (int64_t i = 0; i < 100; ++i) code.push_back(load(64 * i, {{4, 1 + 2 * i}}));
  const Queue queue = roll_loops(code);
  ASSERT_EQ(queue.size(), 2);
  EXPECT_EQ(queue[1].count, 100);
  EXPECT_EQ(to_text(queue[1].body.at(0), &queue[1].steps.at(0)),
            "load src=0+64 bytes=8 after write0=1+2");
}

TEST(Loops, ALongBodyBeatsTheShortRepeatsWithinIt) {
  Code code;
  for (int64_t round = 0; round < 20; ++round) {
    for (int64_t i = 0; i < 48; ++i)
      code.push_back(load(round * 7 + i % 4 + i / 4 * (i / 4) * 100));
  }
  const Queue queue = roll_loops(code);
  ASSERT_EQ(queue.size(), 1);
  EXPECT_EQ(queue[0].body.size(), 48);
}

TEST(Loops, WaitsOnDifferentEnginesDoNotRoll) {
  EXPECT_EQ(roll_loops({load(0, {{3, 1}}), load(0, {{4, 1}}), load(0, {{5, 1}})}).at(0).count, 1);
}

}  // namespace
}  // namespace cimc
