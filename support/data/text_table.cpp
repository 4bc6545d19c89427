#include "support/data/text_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <span>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace cimc::inline support {
namespace {

struct Line {
  int64_t number = 0;
  std::string_view text;
  std::vector<std::string> cells;

  bool is_comment() const;
};

std::string_view trim(std::string_view text, std::string_view blanks) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// A spreadsheet's errors start with '#' too.
bool Line::is_comment() const {
  constexpr std::string_view kErrors[] = {"#N/A", "#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!"};
  const std::string_view start = trim(text, " \t,;\"");
  return start.starts_with('#') &&
         std::ranges::none_of(kErrors, [&](auto error) { return start.starts_with(error); });
}

/// Two quotes in a row stand for one.
size_t closing_quote(std::string_view text, size_t open) {
  size_t at = text.find('"', open + 1);
  while (at != text.npos && text.substr(at).starts_with("\"\"")) at = text.find('"', at + 2);
  return at;
}

/// Where the row at the start of `text` ends. A cell in quotes may hold line ends, while a quote
/// within a cell or a comment opens nothing.
size_t row_end(std::string_view text, char line_end) {
  size_t end = std::min(text.find(line_end), text.size());
  if (Line{.text = text.substr(0, end)}.is_comment()) return end;
  for (size_t open = 0; (open = text.substr(0, end).find('"', open)) != text.npos; ++open) {
    if (open > 0 && !std::string_view(",;\t").contains(text[open - 1])) continue;
    open = closing_quote(text, open);
    if (open == text.npos) break;
    end = std::min(text.find(line_end, open), text.size());
  }
  return end;
}

/// Leaves out empty lines, and the empty rows of a spreadsheet.
std::vector<Line> split_lines(std::string_view text) {
  const char line_end = text.contains('\n') ? '\n' : '\r';
  std::vector<Line> lines;
  for (int64_t number = 1; !text.empty();) {
    const std::string_view row = text.substr(0, row_end(text, line_end));
    if (!trim(row, " \t\r,;\"").empty()) lines.push_back({number, trim(row, " \r")});
    number += 1 + std::ranges::count(row, line_end);
    text.remove_prefix(std::min(row.size() + 1, text.size()));
  }
  return lines;
}

std::vector<std::string> split_cells(std::string_view line, char separator) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (size_t at = 0; at < line.size(); ++at) {
    if (quoted && line.substr(at).starts_with("\"\"")) {
      cells.back() += line[at++];
    } else if (line[at] == '"') {
      quoted = !quoted;
    } else if (line[at] == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[at];
    }
  }
  for (std::string& cell : cells) cell = std::string(trim(cell, " \t"));
  if (separator != ' ') return cells;

  std::erase(cells, "");
  // A name before a number may have spaces of its own.
  if (cells.size() > 2 && as_number(cells.back()) && !as_number(cells[cells.size() - 2])) {
    return {fmt::to_string(fmt::join(cells.begin(), cells.end() - 1, " ")), cells.back()};
  }
  return cells;
}

char separator_of(std::string_view line) {
  for (const char separator : {'\t', ';', ','}) {
    if (split_cells(trim(line, "\t"), separator).size() > 1) return separator;
  }
  return ' ';
}

bool has_number(const Line& line) {
  return std::ranges::any_of(line.cells, [](auto& cell) { return as_number(cell).has_value(); });
}

/// NumPy writes its headings as a comment, and a spreadsheet may head its row numbers '#'.
void restore_headings(std::span<const Line> comments, char separator, HeadingTest is_heading,
                      std::vector<Line>& lines) {
  const auto first = std::ranges::find_if(lines, has_number);
  if (first == lines.end()) return;
  for (Line line : comments | std::views::reverse) {
    if (line.number > first->number) continue;
    if (first != lines.begin() && line.number < std::prev(first)->number) return;
    line.cells = split_cells(line.text.substr(line.text.starts_with("# ") ? 2 : 0), separator);
    if (line.cells.size() == first->cells.size() && !has_number(line) &&
        std::ranges::any_of(line.cells, is_heading)) {
      lines.insert(first, std::move(line));
      return;
    }
  }
}

size_t first_row(std::span<const Line> lines, HeadingTest is_heading) {
  const size_t first = std::ranges::find_if(lines, has_number) - lines.begin();
  for (size_t row = first; row > 0; --row) {
    if (std::ranges::any_of(lines[row - 1].cells, is_heading)) return row;
  }
  if (first == lines.size()) return lines.size() > 1 ? 1 : 0;
  // pandas heads its index with nothing, and a column without a name with a number.
  const bool heads_index = first + 1 < lines.size() && lines[first].cells[0].empty() &&
                           !lines[first + 1].cells[0].empty();
  return heads_index ? first + 1 : first;
}

}  // namespace

std::optional<double> as_number(std::string_view cell) {
  double value = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  if (error != std::errc{} || end != cell.data() + cell.size()) return std::nullopt;
  return value;
}

TextTable read_text_table(const std::filesystem::path& path, HeadingTest is_heading) {
  const std::string text = decode_text(read_file(path));
  if (text.contains('\0')) throw Error(path.string(), "is not text", "save it as UTF-8");
  std::vector<Line> lines = split_lines(text);
  const auto comments =
      lines | std::views::filter(&Line::is_comment) | std::ranges::to<std::vector>();
  std::erase_if(lines, [](const Line& line) { return line.is_comment(); });
  if (lines.empty()) return {};
  // A title or a footer may have other punctuation than the rows.
  const char separator = separator_of(lines[lines.size() / 2].text);
  for (Line& line : lines) line.cells = split_cells(line.text, separator);
  restore_headings(comments, separator, is_heading, lines);

  const size_t first = first_row(lines, is_heading);
  TextTable table;
  for (const Line& line : lines | std::views::drop(first)) {
    if (table.columns.size() < line.cells.size()) table.columns.resize(line.cells.size());
    for (auto [column, cell] : std::views::zip(table.columns, line.cells)) {
      column.cells.resize(table.lines.size());
      column.cells.push_back(cell);
    }
    table.lines.push_back(line.number);
  }
  // Spaces also part the words of one heading, so headings count only if they are as many.
  const bool headed =
      first > 0 && (separator != ' ' || lines[first - 1].cells.size() == table.columns.size());
  for (auto [i, column] : std::views::enumerate(table.columns)) {
    column.number = i + 1;
    column.cells.resize(table.lines.size());
    if (headed && i < std::ssize(lines[first - 1].cells))
      column.heading = lines[first - 1].cells[i];
  }
  std::erase_if(table.columns, [](const TextColumn& column) {
    return column.heading.empty() && column.is_blank();
  });
  return table;
}

}  // namespace cimc::inline support
