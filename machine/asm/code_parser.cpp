#include "machine/asm/code_parser.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "machine/asm/assembly.h"
#include "machine/isa/limits.h"
#include "machine/isa/opcodes.h"

namespace cimc::inline machine {
namespace {

/// The next word, if the text goes on with `=` after it.
std::optional<std::string_view> peek_key(Lexer text) {
  if (text.done()) return std::nullopt;
  const std::string_view word = text.word();
  return text.accept('=') ? std::optional(word) : std::nullopt;
}

bool accept_word(Lexer& text, std::string_view word) {
  if (Lexer ahead = text; ahead.done() || ahead.word() != word) return false;
  text.word();
  return true;
}

class QueueParser {
 public:
  QueueParser(EngineId engine, int64_t engines) : engine_(engine), engines_(engines) {}

  /// `depth` loops lie around the text.
  Queue parse(Lexer text, int32_t depth) const {
    Queue queue;
    while (!text.done()) {
      if (!accept_word(text, "loop")) {
        queue.emplace_back(parse_instruction(text, depth));
      } else if (Loop loop = parse_loop(text, depth); !loop.body.empty()) {
        queue.emplace_back(std::move(loop));
      }
    }
    return queue;
  }

 private:
  Loop parse_loop(Lexer& text, int32_t depth) const {
    if (depth == kMaxLoopDepth) {
      text.fail(fmt::format("loops nest more than {} deep", kMaxLoopDepth), "unroll one of them");
    }
    if (peek_key(text)) {
      if (text.word() != std::string(1, loop_letter(depth))) {
        text.fail(fmt::format("this loop's name is `{}`", loop_letter(depth)),
                  "call the outermost loop i, the next j, and so on");
      }
      text.expect('=');
    }
    const int64_t count = text.integer();
    if (count < 1 || count > kMaxRounds) {
      text.fail(fmt::format("a loop cannot run {} times", count),
                fmt::format("give a count from 1 to {}", kMaxRounds));
    }
    return {count, parse(text.enclosed('{'), depth + 1)};
  }

  size_t parse_opcode(Lexer& text) const {
    const std::string_view word = text.word();
    std::vector<std::string_view> own;
    for (size_t index = 0; index < kOpcodeCount; ++index) {
      const Opcode& opcode = opcodes()[index];
      if (opcode.unit != unit_of(engine_)) continue;
      if (opcode.mnemonic == word) return index;
      own.push_back(opcode.mnemonic);
    }
    text.fail(fmt::format("{} has no instruction `{}`", engine_name(engine_), word),
              fmt::format("use {}", fmt::join(own, " or ")));
  }

  /// Reads "=VALUE", then any steps such as "+512" or "-8i", then any ring such as "%0..4096".
  static int64_t parse_number(Lexer& text, Instruction& instruction, int32_t number,
                              int32_t depth) {
    text.expect('=');
    Lexer start = text;
    std::string_view word = text.word();
    const auto first = take_integer(word);
    if (!first) start.fail_expecting("a whole number");
    for (uint32_t stepped = 0; !word.empty();) {
      const auto by = word[0] == '+' || word[0] == '-' ? take_integer(word) : std::nullopt;
      if (!by) start.fail_expecting("a whole number");
      if (depth == 0) text.fail("a number has a step outside a loop", "put it in a loop");
      const int32_t loop = take_loop(text, word, depth);
      if (stepped >> loop & 1) {
        text.fail("a number has two steps in one loop", "name their loops, as in 64+8192i+512j");
      }
      stepped |= 1U << loop;
      if (*by != 0) instruction.steps.push_back({loop, number, *by});
    }
    if (text.accept('%')) {
      if (number >= kMaxFields) text.fail("only a field can have a ring", "remove it");
      instruction.rings.push_back({number, text.range()});
    }
    return *first;
  }

  /// Takes a step's letter off `word`. A step without one is the innermost loop's.
  static int32_t take_loop(const Lexer& text, std::string_view& word, int32_t depth) {
    if (word.empty() || word[0] < 'a' || word[0] > 'z') return 0;
    const int32_t outer_loops = word[0] - loop_letter(0);
    if (outer_loops < 0 || outer_loops >= depth) {
      text.fail(fmt::format("there is no loop `{}` here", word[0]),
                "the outermost loop is i, the next j, and so on");
    }
    word.remove_prefix(1);
    return depth - 1 - outer_loops;
  }

  Instruction parse_instruction(Lexer& text, int32_t depth) const {
    const size_t opcode = parse_opcode(text);
    const std::vector<FieldInfo>& fields = opcodes()[opcode].fields;
    Instruction instruction;
    Numbers numbers = usual_numbers(opcode);
    uint64_t given = 0;
    while (peek_key(text)) {
      const std::string_view name = text.word();
      const auto field = std::ranges::find(fields, name, &FieldInfo::name);
      if (field == fields.end() && name != "piece") {
        text.fail(fmt::format("{} has no field `{}`", opcodes()[opcode].mnemonic, name),
                  fmt::format("use {} or piece; waits follow the word `after`",
                              fmt::join(std::views::transform(fields, &FieldInfo::name), ", ")));
      }
      const auto number =
          field == fields.end() ? kPieceNumber : static_cast<int32_t>(field - fields.begin());
      if (given >> number & 1) text.fail(fmt::format("`{}` is given twice", name), "remove one");
      given |= uint64_t{1} << number;
      (number == kPieceNumber ? instruction.piece : numbers[number]) =
          parse_number(text, instruction, number, depth);
    }
    int32_t number = kFirstWaitNumber;
    for (const bool waits = accept_word(text, "after"); waits && peek_key(text);) {
      const EngineId engine = parse_engine(text, engines_);
      instruction.waits.push_back({engine, parse_number(text, instruction, number++, depth)});
    }
    instruction.operation = make_operation(opcode, numbers);
    std::ranges::sort(instruction.steps);
    std::ranges::sort(instruction.rings);
    return instruction;
  }

  EngineId engine_;
  int64_t engines_;
};

}  // namespace

EngineId parse_engine(Lexer& text, int64_t engines) {
  const std::string_view name = text.word();
  const auto engine = find_engine(name);
  if (engine && *engine < engines) return *engine;
  text.fail(fmt::format("the target has no engine `{}`", name),
            fmt::format("use fetch, load, store, or feedN, writeN, arrayN or vectorN with N from 0 "
                        "to {}",
                        core_of(engines - 1)));
}

Queue parse_queue(Lexer text, EngineId engine, int64_t engines) {
  return QueueParser(engine, engines).parse(text, 0);
}

}  // namespace cimc::inline machine
