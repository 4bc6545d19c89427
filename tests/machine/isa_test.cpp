#include "machine/isa/isa.h"

#include <gmock/gmock.h>

#include <numeric>

#include "machine/asm/code_parser.h"
#include "machine/isa/rings.h"
#include "random_code.h"

namespace cimc {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

Queue loads(std::string_view text) {
  return parse_queue(Lexer(text, "a.s"), engine_id(Unit::kLoad), engine_count(1));
}

TEST(Instructions, EachFieldHasItsOwnPlace) {
  for (size_t opcode = 0; opcode < kOpcodeCount; ++opcode) {
    Numbers numbers{};
    std::iota(numbers.begin(), numbers.begin() + std::ssize(opcodes()[opcode].fields), 10);
    EXPECT_EQ(numbers_of(make_operation(opcode, numbers)), numbers);
  }
  EXPECT_EQ(numbers_of(Drain{{.dst = 7}, 5})[field_index(kOpcode<Drain>, "dst")], 7);
}

TEST(Instructions, PrintAndParse) {
  RandomCode random(1);
  Program program = assemble("segment {}", "a.s");
  std::vector<Queue>& queues = std::get<Segment>(program.steps[0]).queues;
  for (EngineId engine = 0; engine < std::ssize(queues); ++engine) {
    queues[engine] = random.queue(unit_of(engine));
  }
  const Program parsed = assemble(disassemble(program), "a.s");
  for (EngineId engine = 0; engine < std::ssize(queues); ++engine) {
    EXPECT_EQ(listing(segments_of(parsed)[0]->queues[engine]), listing(queues[engine]));
  }
}

TEST(Cursor, ANumberGrowsByItsStepInEachLoopAroundIt) {
  const Queue queue = loads(R"(
      loop 2 {
        load dst=5+1
        loop 2 { load src=1+100i+10j piece=0+2i after write0=-1+1j+2i }
      }
      load bytes=9)");
  EXPECT_THAT(listing(queue),
              ElementsAre("load dst=5", "load src=1 after write0=-1", "load src=11 after write0=0",
                          "load dst=6", "load src=101 piece=2 after write0=1",
                          "load src=111 piece=2 after write0=2", "load bytes=9"));
  EXPECT_EQ(run_length(queue), 7);
  EXPECT_EQ(to_text(instruction_at(queue, 3)), "load dst=6");
}

TEST(Cursor, KnowsWhereAnInstructionIsWritten) {
  const Queue queue = loads("load  loop 2 { load  loop 2 { load } }  load");
  std::vector<int64_t> positions;
  for (Cursor cursor(queue); !cursor.done(); cursor.next()) positions.push_back(cursor.position());
  EXPECT_THAT(positions, ElementsAre(0, 1, 2, 2, 1, 2, 2, 3));
}

TEST(Rings, StepsOfAnySizeAndSignGoRound) {
  EXPECT_THAT(listing(loads("loop 3 { load src=12-3%10..20 dst=18+25%10..20 }")),
              ElementsAre("load src=12%10..20 dst=18%10..20", "load src=19%10..20 dst=13%10..20",
                          "load src=16%10..20 dst=18%10..20"));
}

TEST(Rings, ARowThatWouldStartAtTheEndStartsAtTheBeginning) {
  const Range ring{100, 140};
  EXPECT_THAT(wrap_access(120, 2, 10, ring), FieldsAre(2, 0, testing::_));
  EXPECT_THAT(wrap_access(120, 3, 10, ring), FieldsAre(2, 1, 100));
  EXPECT_THAT(wrap_access(133, 4, 10, ring), FieldsAre(1, 3, 103));
  EXPECT_THAT(wrap_access(133, 4, 10, std::nullopt), FieldsAre(4, 0, testing::_));
}

}  // namespace
}  // namespace cimc
