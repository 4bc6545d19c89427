#include "support/data/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "support/data/label_table.h"
#include "support/data/npz.h"
#include "support/error.h"

namespace cimc::inline support {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_unnamed(const fs::path& path) {
  throw Error(path.string(), "has no array named 'labels'", "save the labels under that name");
}

struct LabelArray {
  std::unique_ptr<ArrayReader> reader;
  bool guessed = false;  // It has another name, and was taken for being alone in its file.
};

LabelArray open_label_array(const fs::path& path) {
  if (extension_of(path) == ".npy") return {open_npy(path)};
  const ArrayFile arrays = open_npz(path);
  for (const char* name : {"labels", "label", "y"}) {
    if (arrays.contains(name)) return {arrays.at(name)()};
  }
  if (arrays.size() == 1) return {arrays.begin()->second(), true};
  refuse_unnamed(path);
}

std::vector<int64_t> from_array(const fs::path& path) {
  const auto [array, guessed] = open_label_array(path);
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
      if (guessed) refuse_unnamed(path);
      throw Error(path.string(), fmt::format("label {} is not a class", labels.size()),
                  "give whole numbers from 0 up, or one-hot rows");
    }
    labels.push_back(*label);
  }
  return labels;
}

}  // namespace

std::vector<int64_t> read_labels(const fs::path& path, std::span<const fs::path> sample_files) {
  const std::string extension = extension_of(path);
  std::vector<int64_t> labels = extension == ".npy" || extension == ".npz"
                                    ? from_array(path)
                                    : read_label_table(path, sample_files);
  if (labels.empty()) throw Error(path.string(), "holds no labels", "give one for each sample");
  return labels;
}

}  // namespace cimc::inline support
