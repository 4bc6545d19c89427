#pragma once

// Tables as people, pandas and spreadsheets save them.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cimc::inline support {

struct TextColumn {
  int64_t number = 0;  // From 1.
  std::string heading;
  std::vector<std::string> cells;

  bool is_blank() const { return std::ranges::all_of(cells, &std::string::empty); }
};

struct TextTable {
  std::vector<int64_t> lines;       // Of each row, from 1.
  std::vector<TextColumn> columns;  // Each has a cell for each row.
};

using HeadingTest = bool (*)(std::string_view cell);

/// Cells are parted by tabs, semicolons, commas or else spaces. The rows start after the line with
/// a heading that the caller knows, or else at the first line with a number.
TextTable read_text_table(const std::filesystem::path& path, HeadingTest is_heading);

std::optional<double> as_number(std::string_view cell);

}  // namespace cimc::inline support
