#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "machine/asm/assembly.h"
#include "machine/asm/lexer.h"
#include "machine/format/archive.h"

namespace cimc::inline machine {
namespace {

constexpr size_t kWidth = 100, kBytesPerLine = 64;

/// Prints each entry on lines of its own, then folds records that are short enough into one line.
class TextWriter final : public Archive {
 public:
  std::string take() { return std::move(out_); }

  void integer(Name name, int64_t& value, int64_t usual, int) override {
    if (value != usual) entry(name, fmt::to_string(value));
  }

  void choice(Name name, size_t& value, size_t usual, Names words) override {
    if (value != usual) entry(name, words[value]);
  }

  void real(Name name, float& value, float usual) override {
    if (std::bit_cast<uint32_t>(value) != std::bit_cast<uint32_t>(usual)) {
      entry(name, real_text(value));
    }
  }

  void range(Name name, Range& value) override {
    if (value != Range{}) entry(name, fmt::format("{}..{}", value.begin, value.end));
  }

  void text(Name name, std::string& value) override {
    if (value.empty()) return;
    start_entry(name);
    for (std::string_view rest = value; !rest.empty();) {
      const std::string_view part = rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1);
      if (part.size() < value.size()) continue_entry();
      out_ += quote(part);
      rest.remove_prefix(part.size());
    }
    out_ += '\n';
  }

  void list(Name name, List value) override {
    std::visit([&](const auto* values) { write_list(name, *values); }, value);
  }

  void blob(Name name, Blob value) override {
    std::visit([&](const auto* bytes) { write_hex(name, std::as_bytes(std::span(*bytes))); },
               value);
  }

  void record(Name name, const std::function<void()>& visit) override {
    const size_t start = out_.size();
    if (!write_record(name, visit)) out_.resize(start);
  }

  void records(const Records& records) override {
    for (size_t i = 0; i < records.size; ++i) {
      const size_t kind = records.kind_of(i), start = out_.size();
      write_record(records.kinds[kind], [&] { records.visit(i, kind); });
      // Instructions and other records refer to these by number.
      if (records.size > 1 && depth_ <= 1)
        out_.insert(out_.find('\n', start), fmt::format("  # {}", i));
    }
  }

  void target(Target& value) override { out_ += fmt::format("target {{\n{}}}\n", to_toml(value)); }

  void code(Name name, std::vector<Queue>& queues) override {
    if (std::ranges::all_of(queues, &Queue::empty)) return;
    block(name, [&] {
      for (EngineId engine = 0; engine < std::ssize(queues); ++engine) {
        if (queues[engine].empty()) continue;
        block(engine_name(engine), [&] { write_statements(queues[engine], 0); });
      }
    });
    foldable_ = false;
  }

 private:
  void indent() { out_.append(2 * depth_, ' '); }

  void line(std::string_view text) {
    indent();
    out_ += text;
    out_ += '\n';
  }

  void start_entry(Name name) {
    indent();
    out_ += name;
    out_ += '=';
  }

  void continue_entry() {
    out_ += '\n';
    out_.append(2 * depth_ + 2, ' ');
    foldable_ = false;
  }

  void entry(Name name, std::string_view value) {
    start_entry(name);
    out_ += value;
    out_ += '\n';
  }

  void block(std::string_view head, const std::function<void()>& body) {
    line(fmt::format("{} {{", head));
    ++depth_;
    body();
    --depth_;
    line("}");
  }

  /// Says whether the record has any entry.
  bool write_record(Name name, const std::function<void()>& visit) {
    const size_t start = out_.size();
    const bool outer_foldable = std::exchange(foldable_, true);
    bool any = false;
    block(name, [&] {
      const size_t before = out_.size();
      visit();
      any = out_.size() > before;
    });
    if (foldable_) fold(start);
    foldable_ &= outer_foldable;
    return any;
  }

  /// Joins the lines from `start` on, if they hold no comment and are short enough.
  void fold(size_t start) {
    std::string joined(2 * depth_, ' ');
    for (size_t at = start; at < out_.size();) {
      const size_t begin = out_.find_first_not_of(' ', at), end = out_.find('\n', begin);
      if (at > start && joined.back() != '{' && out_[begin] != '}') joined += ' ';
      joined.append(out_, begin, end - begin);
      at = end + 1;
    }
    foldable_ = joined.size() <= 2 * kWidth && !joined.contains('#');
    if (foldable_) out_.replace(start, std::string::npos, joined + '\n');
  }

  template <class T>
  void write_list(Name name, const std::vector<T>& values) {
    if (values.empty()) return;
    size_t line_start = out_.size();
    start_entry(name);
    out_ += '[';
    for (const T& value : values) {
      if (out_.size() - line_start > kWidth) {
        line_start = out_.size();
        continue_entry();
      } else if (&value != values.data()) {
        out_ += ' ';
      }
      if constexpr (std::is_same_v<T, float>) {
        out_ += real_text(value);
      } else {
        out_ += fmt::to_string(value);
      }
    }
    out_ += "]\n";
  }

  void write_hex(Name name, std::span<const std::byte> bytes) {
    if (bytes.empty()) return;
    constexpr std::string_view kDigits = "0123456789abcdef";
    out_.reserve(out_.size() + bytes.size() * 9 / 4);
    start_entry(name);
    for (size_t at = 0; at < bytes.size(); at += kBytesPerLine) {
      if (bytes.size() > kBytesPerLine) continue_entry();
      out_ += '"';
      for (const std::byte byte : bytes.subspan(at, std::min(kBytesPerLine, bytes.size() - at))) {
        out_ += kDigits[std::to_integer<size_t>(byte) >> 4];
        out_ += kDigits[std::to_integer<size_t>(byte) & 15];
      }
      out_ += '"';
    }
    out_ += '\n';
  }

  void write_statements(const Queue& statements, int64_t loops) {
    const auto is_loop = [](const Statement& s) { return std::holds_alternative<Loop>(s); };
    for (const Statement& statement : statements) {
      const auto* loop = std::get_if<Loop>(&statement);
      if (loop == nullptr) {
        line(to_text(std::get<Instruction>(statement), loops));
        continue;
      }
      const bool is_nested = loops > 0 || std::ranges::any_of(loop->body, is_loop);
      block(is_nested ? fmt::format("loop {}={}", loop_letter(loops), loop->count)
                      : fmt::format("loop {}", loop->count),
            [&] { write_statements(loop->body, loops + 1); });
    }
  }

  std::string out_;
  size_t depth_ = 0;
  bool foldable_ = true;  // Nothing in the current record has taken several lines.
};

}  // namespace

std::string disassemble(const Program& program) {
  TextWriter writer;
  write_program(writer, program);
  return writer.take();
}

}  // namespace cimc::inline machine
