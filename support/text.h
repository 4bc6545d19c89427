#pragma once

// Text for people. Names and paths are the user's, and may hold any bytes.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cimc::inline support {

/// A text file in UTF-8, from the encoding that its byte-order mark names, if it has one.
std::string decode_text(std::string bytes);

/// Spells control characters and invalid UTF-8 as \xNN, so that a terminal shows them as text.
std::string printable(std::string_view text);

std::string with_commas(int64_t count);  // "1,234,567"
std::string bytes_text(int64_t bytes);   // "1.18 MiB"

struct TimeUnit {
  std::string_view symbol;
  double seconds;
};
inline constexpr TimeUnit kTimeUnits[] = {
    {"s", 1}, {"min", 60}, {"h", 3600}, {"d", 86400}, {"y", 365 * 86400}};

/// In the largest unit that it fills: "30 d".
std::string duration_text(double seconds);

/// "1 layer", "2 layers".
std::string counted(int64_t count, std::string_view noun);

/// Aligned columns. Cells are made printable.
class Table {
 public:
  /// A heading that starts with '>' aligns its column to the right. Empty headings print no line.
  explicit Table(std::vector<std::string> headings);
  void add(std::vector<std::string> cells);
  std::string text(std::string_view indent = "") const;

 private:
  std::vector<bool> right_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace cimc::inline support
