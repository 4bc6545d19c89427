#include "machine/image/image.h"

#include <gmock/gmock.h>

#include <map>
#include <set>

#include "example.h"
#include "machine/image/calls.h"
#include "random_code.h"
#include "refusal.h"

namespace cimc {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<Word> words_of(const Queue& queue, EngineId engine, Part part = Part::kImage) {
  return encode_queue(queue, engine, part, {}).words;
}

Queue decoded(const std::vector<Word>& words, EngineId engine, const std::vector<Word>& notes) {
  CodeBudget budget;
  return decode_queue(words, notes, engine, {}, budget, "a.cim");
}

int64_t size_of(const std::string& code) {
  return code_bytes(assemble("layer {} segment {code {" + code + "}}", "a.s"));
}

/// Runs words one by one, jumps included, from the text of docs/image.md alone. Gives the registers
/// of the fields at each instruction, after its opcode, and then its waits.
std::vector<std::vector<int32_t>> run_as_hardware(const std::vector<Word>& words, int fields) {
  uint32_t banks[16][64] = {};
  struct Place {
    size_t next = 0, called = 0, left = 0;
  } place;
  struct OpenLoop {
    uint32_t round, rounds;
    Place start;
  };
  std::vector<OpenLoop> loops;
  std::vector<std::vector<int32_t>> issued;
  std::set<std::pair<int32_t, int32_t>> waits;
  const auto add_short = [&](Word bits) {
    const auto amount = static_cast<uint32_t>(static_cast<int32_t>(bits << 25) >> 25);
    banks[0][bits >> 9 & 63] += amount * std::array{1, 4, 64, 1024}[bits >> 7 & 3];
  };
  const auto value = [&](int reg) {
    int64_t sum = static_cast<int32_t>(banks[0][reg]);
    for (size_t i = 0; i < loops.size(); ++i) {
      sum += int64_t{loops[i].round} * static_cast<int32_t>(banks[1 + i][reg]);
    }
    const int64_t begin = banks[13][reg], size = banks[14][reg];
    return static_cast<int32_t>(size == 0 ? sum : begin + ((sum - begin) % size + size) % size);
  };
  while (place.left > 0 || place.next < words.size()) {
    const Word word = place.left > 0 ? (--place.left, words[place.called++]) : words[place.next++];
    if (word >> 30 == 0) {
      add_short(word);
      for (int slot = 0; slot < 6; ++slot) {
        banks[0][52 + slot] += word >> (15 + slot) & 1;
        if (word >> (21 + slot) & 1) waits.emplace(banks[0][58 + slot], value(52 + slot));
      }
      if (word >> 27 == 0) continue;
      std::vector<int32_t>& row = issued.emplace_back(1, word >> 27);
      for (int reg = 0; reg < fields; ++reg) row.push_back(value(reg));
      for (const auto& [engine, count] : std::exchange(waits, {})) {
        row.insert(row.end(), {engine, count});
      }
    } else if (word >> 30 == 1) {
      add_short(word);
      add_short(word >> 15);
    } else if (word >> 30 == 2) {
      const auto amount = static_cast<uint32_t>(static_cast<int32_t>(word << 14) >> 14);
      banks[word >> 26 & 15][word >> 20 & 63] += amount << 5 * (word >> 18 & 3);
    } else if (word >> 28 == 12) {
      loops.push_back({0, word & 0xFFFFFFF, place});
    } else if (word >> 28 == 14) {
      place = {place.next, place.next - 1 - (word & 0xFFFFF), word >> 20 & 255};
    } else if (++loops.back().round < loops.back().rounds) {
      place = loops.back().start;
    } else {
      loops.pop_back();
    }
  }
  return issued;
}

TEST(Image, AnEnginesFieldsHaveOneRegisterEach) {
  for (EngineId engine = 0; engine < engine_count(1); ++engine) {
    std::map<int32_t, std::pair<std::string_view, int64_t>> owners;
    ASSERT_LE(opcodes_of(unit_of(engine)).size(), kRunOpcode.mask());
    for (const size_t opcode : opcodes_of(unit_of(engine))) {
      for (const FieldInfo& field : opcodes()[opcode].fields) {
        const std::pair owner(field.name, field.usual);
        EXPECT_EQ(owners.try_emplace(field.reg, owner).first->second, owner);
        EXPECT_LT(field.reg, kPieceRegister);
      }
    }
  }
}

TEST(Image, CodeDecodesToWhatWasEncoded) {
  RandomCode random(2);
  for (int i = 0; i < 140; ++i) {
    const EngineId engine = i % engine_count(1);
    const Queue queue = random.queue(unit_of(engine));
    const std::vector<Word> words = words_of(queue, engine);
    const Queue back = decoded(words, engine, words_of(queue, engine, Part::kNotes));
    ASSERT_EQ(listing(back), listing(queue));
    ASSERT_EQ(words_of(back, engine), words);
  }
}

TEST(Image, ASequencerThatFollowsTheDocsIssuesTheSameInstructions) {
  RandomCode random(3);
  const std::vector<FieldInfo>& fields = opcodes()[kOpcode<Mac>].fields;  // All start at 0.
  int with_calls = 0;
  for (int i = 0; i < 100; ++i) {
    Queue queue = random.queue(Unit::kArray);
    queue.append_range(auto(queue));
    std::vector<std::vector<int32_t>> want;
    for (Cursor cursor(queue); !cursor.done(); cursor.next()) {
      std::vector<int32_t>& row = want.emplace_back(1 + fields.size(), 1);
      for (size_t f = 0; f < fields.size(); ++f) {
        row[1 + fields[f].reg] = static_cast<int32_t>(numbers_of(cursor->operation)[f]);
      }
      for (const Wait& wait : cursor->waits) {
        row.insert(row.end(),
                   {static_cast<int32_t>(wait.engine), static_cast<int32_t>(wait.count)});
      }
    }
    const std::vector<Word> commands = words_of(queue, engine_id(Unit::kArray));
    std::vector<Word> words;
    CodePacker(words).append(commands);
    with_calls += words.size() < commands.size() ? 1 : 0;
    ASSERT_EQ(run_as_hardware(words, static_cast<int>(fields.size())), want);
  }
  EXPECT_GT(with_calls, 50);
}

TEST(Image, HasTheWordsOfTheExampleInTheDocs) {
  const Program program = assemble(
      "segment {code {load {loop 100 {load src=0+512 dst=0+512%0..2048 bytes=512 "
      "after write0=-3+1}}}}",
      "a.s");
  EXPECT_THAT(words_of(segments_of(program)[0]->queues[1], 1),
              ElementsAre(0x743e8508, 0x84000200, 0x84100200, 0x87400001, 0xb8100800, 0x40007404,
                          0xc0000064, 0x08200000, 0xd0000000));
}

TEST(Image, OnlyWhatChangesTakesRoom) {
  const std::string first = "array0 {mac rows=8 cols=8 in_rows=10 in_cols=10 after write0=1}";
  EXPECT_EQ(
      size_of(first + "array0 {mac sub=1 rows=8 cols=8 in_rows=10 in_cols=10 after write0=2}"),
      size_of(first) + 4);
  EXPECT_EQ(size_of("load {loop 100000 {load src=0+8}}"), size_of("load {loop 3 {load src=0+8}}"));
  EXPECT_EQ(size_of(""), 0);
}

TEST(Image, CoresShareTheCodeThatTheyHaveInCommon) {
  const std::string code = " {loop 9 {feed src=0+100 dst=7+3%0..64 rows=5 after fetch=1+1} feed}";
  EXPECT_EQ(size_of("feed0" + code + "feed1" + code), size_of("feed0" + code) + 4);
}

TEST(Image, ACallLeadsBackToWordsWithoutCalls) {
  const auto verdict = [](const std::vector<Word>& words) {
    int64_t budget = 5;
    return refusal([&] { expand_calls(words, {0, std::ssize(words)}, budget, "a.cim"); });
  };
  EXPECT_EQ(verdict({1, 2, 0xE0200002}), "accepted");
  EXPECT_THAT(verdict({1, 2, 0xE0200003}), HasSubstr("leads nowhere"));
  EXPECT_THAT(verdict({1, 2, 0xE0200001}), HasSubstr("leads nowhere"));
  EXPECT_THAT(verdict({1, 0xE0100001, 0xE0100001}), HasSubstr("a call is called"));
  EXPECT_THAT(verdict({1, 2, 0xE0200002, 0xE0200003}), HasSubstr("too many commands"));
}

TEST(Image, LeavesOutWhatNoHardwareReads) {
  EXPECT_EQ(size_of("vector0 {drain image=1 top=2 left=3 row_step=4 col_step=5 piece=6}"), 4);
  EXPECT_EQ(size_of("vector0 {sample top=2 left=3}"), 8);
}

TEST(Image, HoldsAllButTheNotesWithoutThem) {
  const Program program = assemble(kEverything, "a.s");
  Program read = program;
  read.layers = {};
  read.sub_operators = {};
  std::get<Segment>(read.steps[1]).queues = read.prologue = {};
  read_image(build_image(program).words, {}, read, "a.cim");
  std::string want = disassemble(program);
  for (const std::string_view note : {" piece=1+1", " top=5"})
    want.erase(want.find(note), note.size());
  EXPECT_EQ(disassemble(read), want);
}

TEST(Image, AConstantClampTakesOneValue) {
  const auto bytes = [](std::vector<float> low) {
    return table_bytes({.epilogue = {.low = std::move(low)}});
  };
  EXPECT_EQ(bytes(std::vector<float>(1000)), bytes({}) + 8);
  EXPECT_EQ(bytes({0, -0.0F, 0}), bytes({}) + 16);
}

TEST(Image, RefusesALoopWhoseRoundsWouldDiffer) {
  const Word open = 0xC0000002, close = 0xD0000000, run = 0x08000000;
  const auto verdict = [](const std::vector<Word>& words) {
    return refusal([&] { decoded(words, 0, {}); });
  };
  EXPECT_EQ(verdict({open, run, close}), "accepted");
  EXPECT_THAT(verdict({open, run | 1, close}), HasSubstr("changes a register for good"));
  EXPECT_THAT(verdict({run, close}), HasSubstr("did not start"));
  EXPECT_THAT(verdict({open, run}), HasSubstr("does not end"));
  EXPECT_THAT(verdict({2 * run}), HasSubstr("opcode is unknown"));
}

}  // namespace
}  // namespace cimc
