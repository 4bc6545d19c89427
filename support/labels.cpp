#include "support/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <ranges>

#include "support/error.h"
#include "support/npz.h"

namespace cimc {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSeparators = " \t\r,;\"";

std::optional<int64_t> as_class(double value) {
  if (!(value >= 0 && value <= INT32_MAX) || value != std::floor(value)) return std::nullopt;
  return static_cast<int64_t>(value);
}

std::optional<double> as_number(std::string_view word) {
  double value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  if (error != std::errc{} || end != word.data() + word.size()) return std::nullopt;
  return value;
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSeparators), text.size()));
  return text.substr(0, text.find_last_not_of(kSeparators) + 1);
}

std::unique_ptr<ArrayReader> open_label_array(const fs::path& path) {
  if (extension_of(path) == ".npy") return open_npy(path);
  const ArrayFile arrays = open_npz(path);
  for (const char* name : {"labels", "label", "y"}) {
    if (arrays.contains(name)) return arrays.at(name)();
  }
  if (arrays.size() == 1) return arrays.begin()->second();
  throw Error(path.string(), "has no array named 'labels'", "save the labels under that name");
}

std::vector<int64_t> from_array(const fs::path& path) {
  const auto array = open_label_array(path);
  const Tensor tensor = cast(array->read_all(), DType::kFloat64);
  const std::span<const double> values = tensor.as<double>();
  std::vector<int64_t> labels;
  const size_t width = array->rows() <= 1 && tensor.shape.size() < 2
                           ? 1
                           : values.size() / std::max<int64_t>(array->rows(), 1);
  for (size_t at = 0; at < values.size(); at += width) {
    const auto row = values.subspan(at, width);
    std::optional<int64_t> label = as_class(row[0]);
    if (width > 1) {
      const bool one_hot = std::ranges::count(row, 1.0) == 1 &&
                           std::cmp_equal(std::ranges::count(row, 0.0), width - 1);
      label = one_hot ? std::ranges::find(row, 1.0) - row.begin() : std::optional<int64_t>{};
    }
    if (!label) {
      throw Error(path.string(), fmt::format("label {} is not a class", labels.size()),
                  "give whole numbers from 0 up, or one-hot rows");
    }
    labels.push_back(*label);
  }
  return labels;
}

using Named = std::map<std::string, int64_t, std::less<>>;

/// A line may name a file by any tail of its path, with or without the extension.
int64_t label_of(const fs::path& file, const Named& named, const fs::path& list) {
  for (const std::string& path : {file.string(), fs::path(file).replace_extension().string()}) {
    for (size_t at = 0;; ++at) {
      const auto found = named.find(std::string_view(path).substr(at));
      if (found != named.end()) return found->second;
      if ((at = path.find('/', at)) == path.npos) break;
    }
  }
  throw Error(list.string(), fmt::format("names its samples, but not {}", file.string()),
              "add a line for that file, or give just the classes, one on each line");
}

std::vector<int64_t> from_text(const fs::path& path, std::span<const fs::path> sample_files) {
  std::string text = read_file(path);
  if (text.contains('\0')) {
    throw Error(path.string(), "is UTF-16 or is not text", "save it as UTF-8");
  }
  if (constexpr std::string_view kMark = "\xEF\xBB\xBF"; text.starts_with(kMark)) {
    text.erase(0, kMark.size());
  }
  std::vector<int64_t> labels;
  Named named;
  bool first = true;
  int64_t number = 0;
  for (const auto part : std::views::split(text, text.contains('\n') ? '\n' : '\r')) {
    const auto refuse = [&, at = ++number](std::string_view cause, std::string_view remedy) {
      throw Error(fmt::format("{}:{}", path.string(), at), cause, remedy);
    };
    const std::string_view line = trim(std::string_view(part));
    if (line.empty() || line.starts_with('#')) continue;
    const std::string_view word = line.substr(line.find_last_of(kSeparators) + 1);
    std::string name(trim(line.substr(0, line.size() - word.size())));
    const std::optional<double> value = as_number(word);
    if (std::exchange(first, false) && !value) continue;  // A row of headings.
    const std::optional<int64_t> label = value.and_then(as_class);
    if (!label) {
      refuse(fmt::format("'{}' is not a class", word.substr(0, 40)),
             "give whole numbers from 0 up");
    }
    std::ranges::replace(name, '\\', '/');
    if (name.empty()) {
      labels.push_back(*label);
    } else if (!named.emplace(fs::path(name).lexically_normal(), *label).second) {
      refuse(fmt::format("'{}' has a label already", name), "keep one line for it");
    }
    if (!labels.empty() && !named.empty()) {
      refuse("only some lines name a file", "name one on every line, or on none");
    }
  }
  if (named.empty()) return labels;
  for (const fs::path& file : sample_files) labels.push_back(label_of(file, named, path));
  return labels;
}

}  // namespace

std::vector<int64_t> read_labels(const fs::path& path, std::span<const fs::path> sample_files) {
  const std::string extension = extension_of(path);
  std::vector<int64_t> labels =
      extension == ".npy" || extension == ".npz" ? from_array(path) : from_text(path, sample_files);
  if (labels.empty()) throw Error(path.string(), "holds no labels", "give one for each sample");
  return labels;
}

}  // namespace cimc
