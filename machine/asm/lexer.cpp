#include "machine/asm/lexer.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "support/error.h"

namespace cimc::inline machine {
namespace {

constexpr std::string_view kSeeDocs = "docs/assembly.md gives the syntax";
constexpr std::string_view kNanPrefix = "nan.";  // Its bits follow, in hexadecimal.

bool is_blank(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t' || c == ','; }

bool is_word(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' ||
         c == '.' || c == '-' || c == '+';
}

template <class T>
bool parse_all(std::string_view text, T& value, auto... base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc{} && end == text.data() + text.size();
}

}  // namespace

Lexer::Lexer(std::string_view file, std::string_view where)
    : file_(file), rest_(file), where_(where) {
  if (file.substr(0, 64).contains('\0')) {
    fail("this is not UTF-8 text", "give assembly, as `cimc dump --asm` prints it, in UTF-8");
  }
}

void Lexer::skip_blanks() {
  while (!rest_.empty() && (is_blank(rest_[0]) || rest_[0] == '#')) {
    rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find('\n'), rest_.size()) : 1);
  }
}

bool Lexer::done() {
  skip_blanks();
  return rest_.empty();
}

char Lexer::peek() { return done() ? '\0' : rest_[0]; }

bool Lexer::accept(char symbol) {
  if (peek() != symbol) return false;
  rest_.remove_prefix(1);
  return true;
}

void Lexer::expect(char symbol) {
  if (!accept(symbol)) fail_expecting(fmt::format("`{}`", symbol));
}

std::string_view Lexer::word() {
  if (!is_word(peek())) fail_expecting("a name or a number");
  const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_word));
  rest_.remove_prefix(word.size());
  return word;
}

std::string_view Lexer::raw_string() {
  expect('"');
  size_t end = 0;
  for (; end < rest_.size() && rest_[end] != '"' && rest_[end] != '\n'; ++end) {
    if (rest_[end] == '\\') ++end;
  }
  if (end >= rest_.size() || rest_[end] != '"') {
    fail("a string does not end on its line", "close it with a quote");
  }
  const std::string_view raw = rest_.substr(0, end);
  rest_.remove_prefix(end + 1);
  return raw;
}

std::string Lexer::string() {
  std::string_view raw = raw_string();
  std::string text;
  for (size_t slash = 0; (slash = raw.find('\\')) != std::string_view::npos;) {
    text += raw.substr(0, slash);
    const char kind = raw[slash + 1];
    raw.remove_prefix(slash + 2);
    uint8_t byte = kind == 'n' ? '\n' : kind;
    if (kind == 'x' && raw.size() >= 2 && parse_all(raw.substr(0, 2), byte, 16)) {
      raw.remove_prefix(2);
    } else if (kind != 'n' && kind != '"' && kind != '\\') {
      fail("a string has an unknown escape", R"(use \", \\, \n or \xFF)");
    }
    text += static_cast<char>(byte);
  }
  return text += raw;
}

int64_t Lexer::integer() {
  Lexer start = *this;
  std::string_view text = is_word(peek()) ? word() : "";
  const auto value = take_integer(text);
  if (!value || !text.empty()) start.fail_expecting("a whole number");
  return *value;
}

float Lexer::real() {
  Lexer start = *this;
  const std::string_view text = is_word(peek()) ? word() : "";
  if (uint32_t bits = 0;
      text.starts_with(kNanPrefix) && parse_all(text.substr(kNanPrefix.size()), bits, 16)) {
    return std::bit_cast<float>(bits);
  }
  float value = 0;
  if (!parse_all(text, value)) start.fail_expecting("a float32 number");
  return value;
}

Range Lexer::range() {
  Lexer start = *this;
  std::string_view text = word();
  const auto begin = take_integer(text);
  const bool dotted = text.starts_with("..");
  if (dotted) text.remove_prefix(2);
  const auto end = take_integer(text);
  if (!begin || !dotted || !end || !text.empty()) start.fail_expecting("a range such as 0..4");
  return {*begin, *end};
}

Lexer Lexer::since(const char* begin) const {
  Lexer part = *this;
  part.rest_ = {begin, rest_.data()};
  return part;
}

Lexer Lexer::value() {
  const char first = peek();
  const char* begin = rest_.data();
  if (first == '{' || first == '[') {
    enclosed(first);
  } else if (first == '"') {
    while (peek() == '"') raw_string();
  } else {
    word();
  }
  return since(begin);
}

Lexer Lexer::enclosed(char open) {
  expect(open);
  const Lexer start = *this;
  const char close = open == '{' ? '}' : ']';
  for (int64_t depth = 1; !done();) {
    if (rest_[0] == '"') {
      raw_string();
      continue;
    }
    depth += rest_[0] == open ? 1 : rest_[0] == close ? -1 : 0;
    if (depth == 0) {
      const Lexer inside = since(start.rest_.data());
      rest_.remove_prefix(1);
      return inside;
    }
    rest_.remove_prefix(1);
  }
  start.fail(fmt::format("this `{}` is never closed", open), fmt::format("add a `{}`", close));
}

std::string_view Lexer::raw_block() {
  for (size_t at = 0; (at = rest_.find('\n', at)) != std::string_view::npos;) {
    at = rest_.find_first_not_of(" \t", at + 1);
    if (at == std::string_view::npos || rest_[at] != '}') continue;
    const std::string_view block = rest_.substr(0, at);
    rest_.remove_prefix(at + 1);
    return block;
  }
  fail("this `{` is never closed", "add a line that holds only `}`");
}

int64_t Lexer::line() const { return 1 + std::count(file_.data(), rest_.data(), '\n'); }

void Lexer::fail(std::string_view cause, std::string_view remedy) const {
  throw Error(fmt::format("{}:{}", where_, line()), cause, remedy);
}

void Lexer::fail_expecting(std::string_view what) {
  if (done()) fail(fmt::format("expected {}, but there is no more", what), kSeeDocs);
  const std::string_view found = is_word(peek()) ? Lexer(*this).word() : rest_.substr(0, 1);
  fail(fmt::format("expected {}, not {:?}", what, found.substr(0, 40)), kSeeDocs);
}

std::optional<int64_t> take_integer(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  const bool hex = text.starts_with("0x");
  if (hex) text.remove_prefix(2);
  uint64_t size = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), size, hex ? 16 : 10);
  if (error != std::errc{} || size > uint64_t{INT64_MAX} + (negative ? 1 : 0)) return std::nullopt;
  text.remove_prefix(end - text.data());
  return static_cast<int64_t>(negative ? -size : size);
}

std::string quote(std::string_view text) {
  const auto is_ascii = [](char c) { return static_cast<uint8_t>(c) < 0x80; };
  std::string out = "\"";
  while (!text.empty()) {
    const char c = text[0];
    const std::string_view part(
        text.begin(), is_ascii(c) ? text.begin() + 1 : std::ranges::find_if(text, is_ascii));
    text.remove_prefix(part.size());
    // fmt escapes all that is not valid, printable UTF-8.
    const bool printable =
        is_ascii(c) ? c >= ' ' && c <= '~' : !fmt::format("{:?}", part).contains('\\');
    if (c == '"' || c == '\\' || c == '\n') {
      out += {'\\', c == '\n' ? 'n' : c};
    } else if (printable) {
      out += part;
    } else {
      for (const char byte : part) out += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    }
  }
  return out + '"';
}

std::string real_text(float value) {
  return std::isnan(value) ? fmt::format("{}{:x}", kNanPrefix, std::bit_cast<uint32_t>(value))
                           : fmt::format("{}", value);
}

}  // namespace cimc::inline machine
