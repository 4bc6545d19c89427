#pragma once

// The words, numbers and strings of assembly text, in both directions.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/range.h"

namespace cimc::inline machine {

/// Reads a part of a file. Spaces, commas, line ends and `#` comments only separate tokens.
class Lexer {
 public:
  Lexer(std::string_view file, std::string_view where);

  bool done();
  /// The next character, or 0 at the end.
  char peek();
  bool accept(char symbol);
  void expect(char symbol);

  /// Letters, digits and any of "_.+-".
  std::string_view word();
  /// One string in double quotes, without them and its escapes.
  std::string string();
  int64_t integer();
  float real();
  Range range();

  /// Passes over a word, strings in a row, or brackets with all that they hold, and gives a lexer
  /// for that alone.
  Lexer value();
  /// Passes over what lies between `open` and its partner, and gives a lexer for it.
  Lexer enclosed(char open);
  /// Passes over raw text, up to and including a line that holds only "}".
  std::string_view raw_block();

  int64_t line() const;
  std::string_view where() const { return where_; }
  [[noreturn]] void fail(std::string_view cause, std::string_view remedy) const;
  [[noreturn]] void fail_expecting(std::string_view what);

 private:
  void skip_blanks();
  std::string_view raw_string();
  Lexer since(const char* begin) const;

  std::string_view file_, rest_, where_;
};

/// Takes a decimal or 0x number, with any sign, off the front of `text`.
std::optional<int64_t> take_integer(std::string_view& text);

/// The forms that Lexer::string and Lexer::real read back exactly.
std::string quote(std::string_view text);
std::string real_text(float value);

}  // namespace cimc::inline machine
