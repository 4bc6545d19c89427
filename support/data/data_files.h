#pragma once

// Finds and opens the files that hold samples.

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/data/npz.h"
#include "support/data/preprocessing.h"

namespace cimc::inline support {

/// Arrays that belong together, such as those of an .npz. They hold one sample or many.
struct DataItem {
  std::string where;
  ArrayFile arrays;
};

struct DataItems {
  /// The next item, for a model with these inputs, or nothing at the end.
  std::function<std::optional<DataItem>(const std::vector<TensorInfo>& inputs)> next;
  std::optional<int64_t> count;
  bool all_images = false;  // So each item is one sample.
};

/// `path` itself, or the sample files below it, in name order with numbers compared as numbers.
std::vector<std::filesystem::path> list_data_files(const std::filesystem::path& path);

DataItems open_data_files(const std::filesystem::path& path, size_t input_count,
                          const Preprocessing& preprocessing);

DataItem to_item(std::string where, Tensors tensors);

}  // namespace cimc::inline support
