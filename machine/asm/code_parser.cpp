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

  Queue parse(Lexer text) const {
    Queue queue;
    while (!text.done()) {
      if (!accept_word(text, "loop")) {
        if (queue.empty() || queue.back().count != 1) queue.emplace_back();
        parse_instruction(text, queue.back(), false);
        continue;
      }
      Loop& loop = queue.emplace_back(text.integer());
      if (loop.count < 1 || loop.count > kMaxInstructions) {
        text.fail(fmt::format("a loop cannot run {} times", loop.count),
                  fmt::format("give a count from 1 to {}", kMaxInstructions));
      }
      for (Lexer body = text.enclosed('{'); !body.done();) parse_instruction(body, loop, true);
    }
    return queue;
  }

 private:
  size_t parse_opcode(Lexer& text) const {
    const std::string_view word = text.word();
    std::vector<std::string_view> own;
    for (size_t index = 0; index < kOpcodeCount; ++index) {
      const Opcode& opcode = opcodes()[index];
      if (opcode.unit != unit_of(engine_)) continue;
      if (opcode.mnemonic == word) return index;
      own.push_back(opcode.mnemonic);
    }
    if (word == "loop") text.fail("loops do not nest", "unroll one of the two");
    text.fail(fmt::format("{} has no instruction `{}`", engine_name(engine_), word),
              fmt::format("use {}", fmt::join(own, " or ")));
  }

  /// Reads "=VALUE", "=VALUE+STEP" or "=VALUE-STEP".
  static void parse_number(Lexer& text, int64_t& value, int64_t& step, bool in_loop) {
    text.expect('=');
    Lexer start = text;
    std::string_view word = text.word();
    const auto first = take_integer(word);
    const bool steps = word.starts_with('+') || word.starts_with('-');
    const auto second = steps ? take_integer(word) : 0;
    if (!first || !second || !word.empty()) start.fail_expecting("a whole number");
    if (steps && !in_loop) text.fail("a number has a step outside a loop", "put it in a loop");
    value = *first;
    step = *second;
  }

  void parse_instruction(Lexer& text, Loop& loop, bool in_loop) const {
    const size_t opcode = parse_opcode(text);
    const std::vector<FieldInfo>& fields = opcodes()[opcode].fields;
    Instruction instruction, step;
    Numbers numbers = usual_numbers(opcode), steps{};
    uint64_t given = 0;
    while (peek_key(text)) {
      const std::string_view name = text.word();
      const size_t index = std::ranges::find(fields, name, &FieldInfo::name) - fields.begin();
      if (given >> index & 1 && (index < fields.size() || name == "piece")) {
        text.fail(fmt::format("`{}` is given twice", name), "remove one");
      }
      given |= uint64_t{1} << index;
      if (index < fields.size()) {
        parse_number(text, numbers[index], steps[index], in_loop);
      } else if (name == "piece") {
        parse_number(text, instruction.piece, step.piece, in_loop);
      } else {
        text.fail(fmt::format("{} has no field `{}`", opcodes()[opcode].mnemonic, name),
                  fmt::format("use {} or piece; waits follow the word `after`",
                              fmt::join(std::views::transform(fields, &FieldInfo::name), ", ")));
      }
    }
    for (const bool waits = accept_word(text, "after"); waits && peek_key(text);) {
      const EngineId engine = parse_engine(text, engines_);
      parse_number(text, instruction.waits.emplace_back(engine).count,
                   step.waits.emplace_back(engine).count, in_loop);
    }
    instruction.operation = make_operation(opcode, numbers);
    loop.body.push_back(std::move(instruction));
    if (loop.count == 1) return;
    step.operation = make_operation(opcode, steps);
    loop.steps.push_back(std::move(step));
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
  return QueueParser(engine, engines).parse(text);
}

}  // namespace cimc::inline machine
