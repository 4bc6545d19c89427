#include "support/data/label_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <functional>
#include <map>
#include <ranges>
#include <set>

#include "support/data/text_table.h"
#include "support/error.h"
#include "support/log.h"

namespace cimc::inline support {
namespace {

namespace fs = std::filesystem;

constexpr size_t kQuotedBytes = 40;

/// In lower case, and without all but letters.
constexpr std::string_view kClassHeadings[] = {
    "label",  "labels",   "labelid",    "labelidx",   "labelindex", "truelabel",
    "class",  "classid",  "classidx",   "classindex", "classno",    "ytrue",
    "target", "category", "categoryid", "groundtruth"};
constexpr std::string_view kFileHeadings[] = {"file",    "filename",  "filepath",  "path", "image",
                                              "imageid", "imagename", "imagepath", "img"};
constexpr std::string_view kIndexHeadings[] = {"", "index", "idx", "unnamed"};
constexpr std::string_view kIdHeadings[] = {"id"};  // Of an index, or of numbered files.
constexpr std::string_view kFileExtensions[] = {".jpg", ".jpeg", ".JPG", ".JPEG",
                                                ".png", ".npy",  ".npz", ".pb"};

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

bool counts_rows(const TextColumn& column) {
  return is_one_of(column.heading, kIndexHeadings) && counts_up(numbers_of(column));
}

/// Names of samples differ, but for a slip. Those of classes and of splits repeat.
bool is_mostly_distinct(const TextColumn& column) {
  const std::set<std::string_view> distinct(column.cells.begin(), column.cells.end());
  return 2 * distinct.size() > column.cells.size();
}

bool looks_like_files(const TextColumn& column) {
  const auto is_in_name = [&](auto extension) { return column.cells[0].contains(extension); };
  return is_one_of(column.heading, kFileHeadings) ||
         std::ranges::any_of(kFileExtensions, is_in_name);
}

using Columns = std::vector<const TextColumn*>;

/// Keeps only the better ones, if there are any.
void prefer(Columns& columns, auto is_better) {
  if (std::ranges::none_of(columns, [&](auto* column) { return is_better(*column); })) return;
  std::erase_if(columns, [&](auto* column) { return !is_better(*column); });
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
    if (!heads_classes(classes.heading)) check_guess(classes);
    Columns others = all_columns();
    std::erase(others, &classes);
    const TextColumn* names = file_column(others);
    if (names == nullptr || counts_rows(*names)) check_row_order(others);
    return names != nullptr ? by_file(*names, by_row) : by_row;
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

  Columns all_columns() const {
    Columns columns;
    for (const TextColumn& column : table_.columns) columns.push_back(&column);
    return columns;
  }

  bool is_index(const TextColumn& column) const {
    if (&column != table_.columns.data() || table_.columns.size() == 1) return false;
    const bool has_headings = !column.heading.empty() || !table_.columns[1].heading.empty();
    return (has_headings && is_one_of(column.heading, kIndexHeadings)) ||
           is_one_of(column.heading, kIdHeadings) || counts_up(numbers_of(column));
  }

  const TextColumn& class_column() const {
    Columns left = all_columns();
    prefer(left, [](const TextColumn& column) { return heads_classes(column.heading); });
    prefer(left, [](const TextColumn& column) { return !column.is_blank(); });
    prefer(left, [&](const TextColumn& column) { return !is_index(column); });
    prefer(left, [](const TextColumn& column) { return !is_text(column); });
    prefer(left, [](const TextColumn& column) { return !has_fractions(column); });
    prefer(left, [&](const TextColumn& column) { return files_named(column) < files_.size(); });
    if (left.size() == 1 || is_text(*left.back())) return *left.back();
    const auto ends_in_bit = [](auto* column) {
      return as_number(column->cells.back()).value_or(2) <= 1;
    };
    if (left.size() > 2 && std::ranges::all_of(left, ends_in_bit)) {
      throw Error(path_, "seems to hold one-hot rows or scores",
                  "give each sample's class as one number, or save one-hot rows as .npy");
    }
    if (table_.lines.size() == 1) {
      throw Error(path_, "has all its numbers on one line", "put each class on a line of its own");
    }
    throw Error(
        path_,
        fmt::format("{} and {} could each hold the classes", name_of(*left[0]), name_of(*left[1])),
        "head only the right column 'label'");
  }

  /// The only column of whole numbers may as well hold widths or folds.
  void check_guess(const TextColumn& classes) const {
    const bool named = !classes.heading.empty() && !as_number(classes.heading);
    if (table_.columns.size() <= (named ? 1 : 2)) return;
    const std::set<std::string_view> distinct(classes.cells.begin(), classes.cells.end());
    if (distinct.size() == 1 && classes.cells.size() > 1) {
      throw Error(
          path_,
          fmt::format("only {} has whole numbers, and they are all the same", name_of(classes)),
          "give the classes as numbers, in a column headed 'label'");
    }
    log_warning(fmt::format("{}: no column is headed 'label', so {} is taken for the classes",
                            path_, name_of(classes)));
  }

  size_t files_named(const TextColumn& column) const {
    // A lone array such as 0.npy holds many samples, and a number is not its name.
    if (!is_mostly_distinct(column) || (files_.size() == 1 && !is_text(column))) return 0;
    const RowsByName rows = rows_by_name(column);
    return std::ranges::count_if(files_, [&](auto& file) { return !rows_of(file, rows).empty(); });
  }

  /// Whether it names the samples' files, or is meant to.
  bool is_for_files(const TextColumn& column) const {
    if (column.is_blank()) return false;
    const size_t named = files_named(column);
    const bool has_row_per_file = files_.size() > 1 && files_.size() == table_.lines.size();
    if (is_text(column)) return named > 0 || (has_row_per_file && looks_like_files(column));
    // Any numbers may name a few numbered files by chance, and an index all but one.
    return counts_up(numbers_of(column)) ? named > 0 && named == files_.size()
                                         : 2 * named > files_.size();
  }

  const TextColumn* file_column(Columns left) const {
    std::erase_if(left, [&](auto* column) { return !is_for_files(*column); });
    if (left.empty()) return nullptr;
    prefer(left,
           [&](const TextColumn& column) { return is_text(column) && files_named(column) > 0; });
    prefer(left, looks_like_files);
    prefer(left, std::not_fn(counts_rows));
    prefer(left, [&](const TextColumn& column) { return files_named(column) == files_.size(); });
    for (const TextColumn* rival : left) {
      if (is_text(*rival) || rival->cells == left[0]->cells) continue;
      throw Error(
          path_,
          fmt::format("{} and {} could each name the files", name_of(*left[0]), name_of(*rival)),
          "head only the right column 'file'");
    }
    return left[0];
  }

  std::vector<int64_t> by_file(const TextColumn& names, const std::vector<int64_t>& by_row) const {
    const RowsByName all = rows_by_name(names);
    std::vector<int64_t> labels;
    std::map<size_t, const fs::path*> file_of_row;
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
                    "keep one line for it, or give more of each file's path");
      }
      if (const auto [taken, is_new] = file_of_row.emplace(rows[0], &file); !is_new) {
        throw Error(where(rows[0]),
                    fmt::format("'{}' names both {} and {}", names.cells[rows[0]],
                                taken->second->string(), file.string()),
                    "give each file a row, with enough of its path to tell them apart");
      }
      labels.push_back(by_row[rows[0]]);
    }
    return labels;
  }

  /// A shuffled index may be the order of the samples, or only where they once came from.
  void check_row_order(const Columns& others) const {
    const TextColumn* identifier = nullptr;
    for (const TextColumn* column : others) {
      std::vector<double> index = numbers_of(*column);
      if (!is_text(*column) && (has_fractions(*column) || std::ranges::is_sorted(index))) continue;
      std::ranges::sort(index);
      if (counts_up(index)) {
        throw Error(
            path_,
            fmt::format("{} numbers the rows, but they are not in its order", name_of(*column)),
            "sort the rows by it, or drop it if they are in the order of the samples");
      }
      if (identifier == nullptr && (is_mostly_distinct(*column) || looks_like_files(*column))) {
        identifier = column;
      }
    }
    if (identifier == nullptr) return;
    log_warning(fmt::format(
        "{}: {} does not name a file for each sample, so the rows are taken to be in the "
        "order of the samples",
        path_, name_of(*identifier)));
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

}  // namespace cimc::inline support
