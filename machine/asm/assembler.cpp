#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <utility>

#include "machine/asm/assembly.h"
#include "machine/asm/code_parser.h"
#include "machine/asm/lexer.h"
#include "machine/format/archive.h"
#include "support/error.h"

namespace cimc::inline machine {
namespace {

constexpr std::string_view kDefaultTarget = "sram-edge";

/// Reads `name=value` and `name {...}` entries. It splits one level at a time, as the program's
/// structs ask for it, so no text can make it recurse deeply.
class TextReader final : public Archive {
 public:
  void read(Lexer text, Program& program) {
    read_scope(text, true, [&] { read_program(*this, program); });
  }

  void integer(Name name, int64_t& value, int64_t, int bits) override {
    with_value(name, [&](Lexer& text) {
      const int64_t most = INT64_MAX >> (64 - bits);
      value = bounded(text, -most - 1, most);
    });
  }

  void choice(Name name, size_t& value, size_t, Names words) override {
    with_value(name, [&](Lexer& text) {
      const std::string_view word = text.word();
      value = std::ranges::find(words, word) - words.begin();
      if (value < words.size()) return;
      std::vector<Name> known(words.begin(), words.end());
      std::erase(known, "");
      text.fail(fmt::format("`{}` cannot be `{}`", name, word),
                fmt::format("use one of {}", fmt::join(known, ", ")));
    });
  }

  void real(Name name, float& value, float) override {
    with_value(name, [&](Lexer& text) { value = text.real(); });
  }

  void range(Name name, Range& value) override {
    with_value(name, [&](Lexer& text) { value = text.range(); });
  }

  void text(Name name, std::string& value) override {
    with_value(name, [&](Lexer& text) {
      while (!text.done()) value += text.string();
    });
  }

  void list(Name name, List value) override {
    with_value(name, [&](Lexer& text) {
      std::visit([&](auto* values) { read_list(text, *values); }, value);
    });
  }

  void blob(Name name, Blob value) override {
    with_value(name, [&](Lexer& text) {
      std::visit(
          [&](auto* bytes) {
            text.peek() == '[' ? read_list(text, *bytes) : read_hex(text, *bytes);
          },
          value);
    });
  }

  void record(Name name, const std::function<void()>& visit) override {
    with_value(name, [&](Lexer& text) { read_scope(text.enclosed('{'), false, visit); });
  }

  void records(const Records& records) override {
    scope_->known.append_range(records.kinds);
    size_t index = 0;
    for (Entry& entry : scope_->entries) {
      const size_t kind = std::ranges::find(records.kinds, entry.name) - records.kinds.begin();
      if (kind == records.kinds.size()) continue;
      if (index == records.most) refuse_repeat(entry);
      entry.used = true;
      read_scope(entry.value.enclosed('{'), false, [&] { records.visit(index++, kind); });
    }
  }

  void target(Target& value) override {
    value = load_target(kDefaultTarget);
    with_value("target", [&](Lexer& text) {
      value = text.peek() == '{' ? read_target_file(text) : read_builtin_target(text);
    });
    engines_ = engine_count(value.cores.count);
  }

  void code(Name name, std::vector<Queue>& queues) override {
    queues.resize(engines_);
    with_value(name, [&](Lexer& value) {
      for (Lexer text = value.enclosed('{'); !text.done();) {
        const EngineId engine = parse_engine(text, engines_);
        Queue more = parse_queue(text.enclosed('{'), engine, engines_);
        std::ranges::move(more, std::back_inserter(queues[engine]));
      }
    });
  }

 private:
  struct Entry {
    Name name;
    Lexer value;
    bool used = false;
  };
  struct Scope {
    std::vector<Entry> entries;
    std::vector<Name> known;
  };

  void read_scope(Lexer text, bool outermost, const std::function<void()>& visit) {
    Scope scope;
    while (!text.done()) {
      const Name name = text.word();
      if (text.peek() != '{') text.expect('=');
      if (outermost && name == "target" && text.peek() == '{') {
        scope.entries.push_back({name, text});
        text.raw_block();  // TOML has its own rules for quotes and brackets.
      } else {
        scope.entries.push_back({name, text.value()});
      }
    }
    Scope* const outer = std::exchange(scope_, &scope);
    visit();
    scope_ = outer;
    for (const Entry& entry : scope.entries) {
      if (entry.used) continue;
      entry.value.fail(
          fmt::format("there is no `{}` here", entry.name),
          scope.known.empty() ? "remove it" : fmt::format("use {}", fmt::join(scope.known, ", ")));
    }
  }

  void with_value(Name name, const std::function<void(Lexer&)>& read) {
    scope_->known.push_back(name);
    bool seen = false;
    for (Entry& entry : scope_->entries) {
      if (entry.name != name) continue;
      if (std::exchange(seen, true)) refuse_repeat(entry);
      entry.used = true;
      read(entry.value);
    }
  }

  [[noreturn]] static void refuse_repeat(const Entry& entry) {
    entry.value.fail(fmt::format("`{}` repeats what is given above", entry.name), "remove one");
  }

  static int64_t bounded(Lexer& text, int64_t least, int64_t most) {
    const int64_t value = text.integer();
    if (least <= value && value <= most) return value;
    text.fail(fmt::format("{} is out of range", value),
              fmt::format("give a number from {} to {}", least, most));
  }

  template <class Values>
  static void read_list(Lexer& value, Values& values) {
    using T = Values::value_type;
    for (Lexer text = value.enclosed('['); !text.done();) {
      if constexpr (std::is_same_v<T, float>) {
        values.push_back(text.real());
      } else {
        using Limits = std::numeric_limits<T>;
        values.push_back(static_cast<T>(bounded(text, Limits::min(), Limits::max())));
      }
    }
  }

  template <class Bytes>
  static void read_hex(Lexer& text, Bytes& bytes) {
    while (!text.done()) {
      const std::string digits = text.string();
      for (size_t i = 0; i < digits.size(); i += 2) {
        uint8_t byte = 0;
        const char* const end = digits.data() + i + 2;  // At worst it takes in the terminator.
        if (std::from_chars(end - 2, end, byte, 16).ptr != end) {
          text.fail("this string is not pairs of hexadecimal digits",
                    "write bytes as \"01ff\" or as a list, [1 2]");
        }
        bytes.push_back(static_cast<Bytes::value_type>(byte));
      }
    }
  }

  static Target read_target_file(Lexer& text) {
    text.expect('{');
    // Blank lines in front make TOML's line numbers those of this file.
    const std::string padding(text.line() - 1, '\n');
    return parse_target(padding + std::string(text.raw_block()), text.where());
  }

  /// A name, then settings. Assembly never names a file, so it cannot make us read one.
  static Target read_builtin_target(Lexer& text) {
    const std::string where = fmt::format("{}:{}", text.where(), text.line());
    const std::string name = text.string();
    const auto toml = builtin_target_text(name);
    if (!toml) {
      throw Error(where, fmt::format("there is no built-in target {:?}", name),
                  fmt::format("use one of {}, or put a target file's text in `target {{ }}`",
                              fmt::join(builtin_targets(), ", ")));
    }
    std::vector<std::string> settings;
    while (!text.done()) settings.push_back(text.string());
    try {
      return parse_target(*toml, name, settings);
    } catch (const Error& error) {
      throw Error(where, "the target's settings are wrong", error.what());
    }
  }

  Scope* scope_ = nullptr;
  int64_t engines_ = 0;
};

}  // namespace

Program assemble(std::string_view text, std::string_view where) {
  Program program;
  TextReader().read(Lexer(text, where), program);
  if (program.weight_bytes == 0) program.weight_bytes = std::ssize(program.weights);
  return program;
}

}  // namespace cimc::inline machine
