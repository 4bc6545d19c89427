#include "support/data/data_files.h"

#include <fmt/format.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <charconv>
#include <deque>
#include <span>

#include "support/data/image.h"
#include "support/error.h"
#include "support/log.h"
#include "support/onnx/tensor_proto.h"
#include "support/text.h"

namespace cimc::inline support {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr std::string_view kForms =
    "give an .npy, an .npz, a .pb, a JPEG or PNG, or a folder of them";

bool is_data_file(const fs::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".npy" || extension == ".npz" || extension == ".pb" || is_image_file(path);
}

/// Expected results that are kept beside the samples.
bool is_answer_file(const fs::path& path) {
  const std::string stem = path.stem();
  if (extension_of(path) == ".pb") return stem.starts_with("output_");
  return stem == "labels" && !is_image_file(path);
}

/// Labels, notes and the like, which nobody takes for samples.
bool is_side_file(const fs::path& path) {
  constexpr std::string_view kExtensions[] = {".cim", ".csv",  ".db",  ".ini", ".json",
                                              ".md",  ".onnx", ".txt", ".xml"};
  return std::ranges::contains(kExtensions, extension_of(path));
}

/// Sorts "2" before "10", and a folder's files together.
std::string sort_key(const fs::path& path) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr size_t kWidth = 24;
  std::string key = path.string();
  std::ranges::replace(key, '/', '\1');
  for (size_t at = 0; (at = key.find_first_of(kDigits, at)) != key.npos;) {
    const size_t digits = std::min(key.find_first_not_of(kDigits, at), key.size()) - at;
    key.insert(at, kWidth - std::min(digits, kWidth), '0');
    at += std::max(digits, kWidth);
  }
  return key;
}

/// ONNX test data names the tensor inside the file, or else numbers the file "input_N.pb".
std::string input_name(const fs::path& path, const std::string& stored,
                       const std::vector<TensorInfo>& inputs) {
  if (std::ranges::contains(inputs, stored, &TensorInfo::name)) return stored;
  constexpr std::string_view kPrefix = "input_";
  std::string stem = path.stem();
  size_t index = inputs.size();
  if (stem.starts_with(kPrefix)) {
    std::from_chars(stem.data() + kPrefix.size(), stem.data() + stem.size(), index);
  }
  return index < inputs.size() ? inputs[index].name : stem;
}

DataItem open_item(const Paths& files, const std::vector<TensorInfo>& inputs,
                   const Preprocessing& preprocessing) {
  DataItem item{.where = files.size() == 1 ? files[0] : files[0].parent_path()};
  for (const fs::path& file : files) {
    const std::string extension = extension_of(file);
    if (extension == ".npz") {
      item.arrays = open_npz(file);
    } else if (extension == ".npy") {
      item.arrays[file.stem()] = [file] { return open_npy(file); };
    } else if (extension == ".pb") {
      auto [name, tensor] = read_tensor_proto(file);
      Tensors tensors;
      tensors[input_name(file, name, inputs)] = std::move(tensor);
      item.arrays.merge(to_item("", std::move(tensors)).arrays);
    } else if (inputs.size() == 1) {
      Tensors tensors;
      tensors[inputs[0].name] = read_image(file, inputs[0], preprocessing);
      item.arrays = to_item("", std::move(tensors)).arrays;
    } else {
      throw Error(file.string(),
                  fmt::format("is an image, for a model with {} inputs", inputs.size()),
                  "give an .npz with an array for each input");
    }
  }
  return item;
}

/// With several inputs, the .npy or .pb files of one folder make one item.
std::deque<Paths> group_files(Paths files, size_t input_count) {
  const auto holds_one_input = [&](const fs::path& file) {
    return input_count > 1 && extension_of(file) != ".npz";
  };
  std::deque<Paths> groups;
  for (fs::path& file : files) {
    const bool joins = !groups.empty() && holds_one_input(file) &&
                       holds_one_input(groups.back()[0]) &&
                       groups.back()[0].parent_path() == file.parent_path();
    (joins ? groups.back() : groups.emplace_back()).push_back(std::move(file));
  }
  return groups;
}

class ItemQueue {
 public:
  ItemQueue(std::deque<Paths> groups, Preprocessing preprocessing)
      : groups_(std::move(groups)), preprocessing_(std::move(preprocessing)) {}

  std::optional<DataItem> operator()(const std::vector<TensorInfo>& inputs) {
    if (ready_.empty() && !groups_.empty()) open_some(inputs);
    if (ready_.empty()) return std::nullopt;
    DataItem item = std::move(ready_.front());
    ready_.pop_front();
    return item;
  }

 private:
  /// Images are decoded side by side. The first item goes alone, since it settles dynamic sizes.
  void open_some(const std::vector<TensorInfo>& inputs) {
    const bool parallel = std::exchange(started_, true) && is_image_file(groups_[0][0]);
    const size_t width = parallel ? tbb::this_task_arena::max_concurrency() : 1;
    ready_.resize(std::min(width, groups_.size()));
    // An error elsewhere in the caller's pipeline must not cancel the loop and leave items empty.
    tbb::task_group_context own(tbb::task_group_context::isolated);
    // The caller may hold a lock, so this thread must not pick up the caller's other tasks.
    tbb::this_task_arena::isolate([&] {
      tbb::parallel_for(
          size_t{0}, ready_.size(),
          [&](size_t i) { ready_[i] = open_item(groups_[i], inputs, preprocessing_); }, own);
    });
    groups_.erase(groups_.begin(), groups_.begin() + std::ssize(ready_));
  }

  std::deque<Paths> groups_;
  Preprocessing preprocessing_;
  std::deque<DataItem> ready_;
  bool started_ = false;
};

/// `skipped` gets the files that may have been meant as samples, but are of no known kind.
Paths find_files(const fs::path& path, Paths& skipped) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::vector<std::pair<std::string, fs::path>> found;
  fs::recursive_directory_iterator entry(path, fs::directory_options::follow_directory_symlink,
                                         error);
  for (; !error && entry != end(entry); entry.increment(error)) {
    const fs::path& file = entry->path();
    const std::string name = file.filename();
    if (name.starts_with('.') || name == "__MACOSX") {
      entry.disable_recursion_pending();
    } else if (!is_data_file(file)) {
      std::error_code broken_link;
      if (!is_side_file(file) && entry->is_regular_file(broken_link)) skipped.push_back(file);
    } else if (!is_answer_file(file) && !entry->is_directory()) {
      found.emplace_back(sort_key(file), file);
    }
  }
  if (error) {
    throw Error(path.string(), fmt::format("cannot be listed ({})", error.message()),
                "check the permissions and links below it");
  }
  std::ranges::sort(found);
  Paths files;
  for (auto& [key, file] : found) files.push_back(std::move(file));
  return files;
}

}  // namespace

Paths list_data_files(const fs::path& path) {
  Paths skipped;
  return find_files(path, skipped);
}

DataItems open_data_files(const fs::path& path, size_t input_count,
                          const Preprocessing& preprocessing) {
  Paths skipped;
  Paths files = find_files(path, skipped);
  if (!skipped.empty()) {
    log_warning(
        fmt::format("{}: skipped {}, such as {}; only JPEG, PNG, .npy, .npz and .pb are read",
                    path.string(), counted(std::ssize(skipped), "file"),
                    std::ranges::min(skipped).lexically_relative(path).string()));
  }
  if (files.empty()) throw Error(path.string(), "holds no sample files", kForms);
  if (!is_data_file(files[0])) {
    open_input(path);
    throw Error(path.string(), "is not a known kind of data", kForms);
  }
  const bool images = std::ranges::all_of(files, is_image_file);
  std::deque<Paths> groups = group_files(std::move(files), input_count);
  const int64_t count = std::ssize(groups);
  return {ItemQueue(std::move(groups), preprocessing), count, images};
}

DataItem to_item(std::string where, Tensors tensors) {
  DataItem item{.where = std::move(where)};
  for (auto& [name, tensor] : tensors) {
    item.arrays[name] = [name, shared = std::make_shared<const Tensor>(std::move(tensor))] {
      return tensor_reader(name, shared);
    };
  }
  return item;
}

}  // namespace cimc::inline support
