#include "support/label_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "support/error.h"
#include "support/log.h"
#include "support/text_table.h"

namespace cimc {
namespace {

namespace fs = std::filesystem;

constexpr size_t kQuotedBytes = 40;

/// In lower case, and without all but letters.
constexpr std::string_view kClassHeadings[] = {
    "label", "labels",   "labelid", "truelabel", "class",    "classid",    "classindex",
    "y",     "classidx", "ytrue",   "target",    "category", "categoryid", "groundtruth"};
constexpr std::string_view kIndexHeadings[] = {"index", "idx", "id", "unnamed"};

bool is_one_of(std::string_view heading, std::span<const std::string_view> headings) {
  std::string letters;
  for (const unsigned char c : heading) {
    if (std::isalpha(c) != 0) letters += static_cast<char>(std::tolower(c));
  }
  return std::ranges::contains(headings, letters);
}

bool heads_classes(std::string_view heading) { return is_one_of(heading, kClassHeadings); }

std::string name_of(const TextColumn& column) {
  return column.heading.empty()
             ? fmt::format("column {}", column.number)
             : fmt::format("column '{}'", column.heading.substr(0, kQuotedBytes));
}

/// Mostly so: a name such as 12e4 may pass for a number.
bool is_text(const TextColumn& column) {
  const auto is_word = [](const std::string& cell) { return !cell.empty() && !as_number(cell); };
  return 2 * std::ranges::count_if(column.cells, is_word) > std::ssize(column.cells);
}

bool has_fractions(const TextColumn& column) {
  return std::ranges::any_of(column.cells, [](const std::string& cell) {
    return std::fmod(as_number(cell).value_or(0), 1) > 0;
  });
}

/// A cell that is no number gives -1.
std::vector<double> numbers_of(const TextColumn& column) {
  std::vector<double> numbers;
  for (const std::string& cell : column.cells) {
    numbers.push_back(static_cast<double>(as_number(cell).and_then(as_class).value_or(-1)));
  }
  return numbers;
}

bool counts_up(const std::vector<double>& numbers) {
  const auto skips = [](double a, double b) { return b != a + 1; };
  return (numbers[0] == 0 || numbers[0] == 1) &&
         std::ranges::adjacent_find(numbers, skips) == numbers.end();
}

/// Names of samples differ, but for a slip. Those of classes and of splits repeat.
bool is_mostly_distinct(const TextColumn& column) {
  const std::set<std::string_view> distinct(column.cells.begin(), column.cells.end());
  return 2 * distinct.size() > column.cells.size();
}

using RowsByName = std::multimap<std::string, size_t, std::less<>>;

RowsByName rows_by_name(const TextColumn& column) {
  RowsByName rows;
  for (std::string name : column.cells) {
    std::ranges::replace(name, '\\', '/');
    rows.emplace(fs::path(name).lexically_normal(), rows.size());
  }
  return rows;
}

/// A row may name a file by any tail of its path, with or without the extension.
std::vector<size_t> rows_of(const fs::path& file, const RowsByName& rows) {
  const fs::path whole = fs::absolute(file).lexically_normal();
  for (const std::string& path : {whole.string(), fs::path(whole).replace_extension().string()}) {
    for (size_t at = 0;; ++at) {
      const auto [first, last] = rows.equal_range(std::string_view(path).substr(at));
      if (first != last) {
        return std::ranges::subrange(first, last) | std::views::values |
               std::ranges::to<std::vector>();
      }
      if ((at = path.find('/', at)) == path.npos) break;
    }
  }
  return {};
}

class LabelTable {
 public:
  LabelTable(const fs::path& path, std::span<const fs::path> files)
      : path_(path.string()), files_(files), table_(read_text_table(path, heads_classes)) {}

  std::vector<int64_t> labels() const {
    if (table_.columns.empty()) return {};
    const TextColumn& classes = class_column();
    std::vector<int64_t> by_row;
    for (const auto& [row, cell] : std::views::enumerate(classes.cells)) {
      const std::optional<int64_t> label = as_number(cell).and_then(as_class);
      if (!label) refuse_class(classes, row);
      by_row.push_back(*label);
    }
    if (const TextColumn* names = file_column(classes)) return by_file(*names, by_row);
    check_row_order(classes);
    return by_row;
  }

 private:
  std::string where(size_t row) const { return fmt::format("{}:{}", path_, table_.lines[row]); }

  [[noreturn]] void refuse_class(const TextColumn& column, size_t row) const {
    const std::string& cell = column.cells[row];
    const std::string place = table_.columns.size() > 1 ? " in " + name_of(column) : "";
    throw Error(where(row),
                cell.empty()
                    ? "there is no class" + place
                    : fmt::format("'{}'{} is not a class", cell.substr(0, kQuotedBytes), place),
                is_text(column) ? "give each class's place among the model's scores, from 0 up"
                                : "give whole numbers from 0 up");
  }

  bool is_index(const TextColumn& column) const {
    if (&column != table_.columns.data() || table_.columns.size() == 1) return false;
    const bool only_unheaded = column.heading.empty() && !table_.columns[1].heading.empty();
    return only_unheaded || is_one_of(column.heading, kIndexHeadings) ||
           counts_up(numbers_of(column));
  }

  const TextColumn& class_column() const {
    std::vector<const TextColumn*> left;
    for (const TextColumn& column : table_.columns) left.push_back(&column);
    const auto prefer = [&](auto is_better) {
      if (std::ranges::none_of(left, [&](auto* column) { return is_better(*column); })) return;
      std::erase_if(left, [&](auto* column) { return !is_better(*column); });
    };
    prefer([](const TextColumn& column) { return heads_classes(column.heading); });
    prefer([](const TextColumn& column) { return !column.is_blank(); });
    prefer([&](const TextColumn& column) { return !is_index(column); });
    prefer([](const TextColumn& column) { return !is_text(column); });
    prefer([](const TextColumn& column) { return !has_fractions(column); });
    prefer([&](const TextColumn& column) { return files_named(column) < files_.size(); });
    if (left.size() == 1 || is_text(*left.back())) return *left.back();
    throw Error(
        path_,
        fmt::format("{} and {} could each hold the classes", name_of(*left[0]), name_of(*left[1])),
        "give a row for each sample, and head only the right column 'label'");
  }

  size_t files_named(const TextColumn& column) const {
    // A lone array such as 0.npy holds many samples, and a number is not its name.
    if (!is_mostly_distinct(column) || (files_.size() == 1 && !is_text(column))) return 0;
    const RowsByName rows = rows_by_name(column);
    return std::ranges::count_if(files_, [&](auto& file) { return !rows_of(file, rows).empty(); });
  }

  /// The one that names the samples' files, or is meant to.
  const TextColumn* file_column(const TextColumn& classes) const {
    const TextColumn* numbered = nullptr;
    const TextColumn* unmatched = nullptr;
    for (const TextColumn& column : table_.columns) {
      if (&column == &classes) continue;
      const size_t named = files_named(column);
      if (is_text(column)) {
        if (named > 0) return &column;
        if (unmatched == nullptr && is_mostly_distinct(column)) unmatched = &column;
      } else if (named > 0 && &column == table_.columns.data() &&
                 (named == files_.size() || !counts_up(numbers_of(column)))) {
        numbered = &column;
      }
    }
    if (unmatched == nullptr) return numbered;
    if (files_.size() > 1) return unmatched;
    log_warning(
        fmt::format("{}: {} names no file of the input, so the rows are taken to be in the "
                    "order of its samples",
                    path_, name_of(*unmatched)));
    return nullptr;
  }

  std::vector<int64_t> by_file(const TextColumn& names, const std::vector<int64_t>& by_row) const {
    const RowsByName all = rows_by_name(names);
    std::vector<int64_t> labels;
    for (const fs::path& file : files_) {
      const std::vector<size_t> rows = rows_of(file, all);
      if (rows.empty()) {
        throw Error(path_,
                    fmt::format("{} names samples, such as '{}', but not {}", name_of(names),
                                names.cells[0], file.string()),
                    "name each file by the end of its path, or give just the classes, in order");
      }
      if (rows.size() > 1) {
        throw Error(where(rows[1]), fmt::format("'{}' has a label already", names.cells[rows[1]]),
                    "keep one line for it");
      }
      labels.push_back(by_row[rows[0]]);
    }
    return labels;
  }

  /// A shuffled index may be the order of the samples, or only where they once came from.
  void check_row_order(const TextColumn& classes) const {
    const TextColumn& first = table_.columns[0];
    std::vector<double> index = numbers_of(first);
    if (&first == &classes || std::ranges::is_sorted(index)) return;
    std::ranges::sort(index);
    if (!counts_up(index)) return;
    throw Error(path_,
                fmt::format("{} numbers the rows, but they are not in its order", name_of(first)),
                "sort the rows by it, or drop it if they are in the order of the samples");
  }

  std::string path_;
  std::span<const fs::path> files_;
  TextTable table_;
};

}  // namespace

std::optional<int64_t> as_class(double value) {
  if (!(value >= 0 && value <= INT32_MAX) || value != std::floor(value)) return std::nullopt;
  return static_cast<int64_t>(value);
}

std::vector<int64_t> read_label_table(const fs::path& path,
                                      std::span<const fs::path> sample_files) {
  return LabelTable(path, sample_files).labels();
}

}  // namespace cimc
