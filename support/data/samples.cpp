#include "support/data/samples.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <ranges>
#include <span>
#include <utility>

#include "support/error.h"
#include "support/range.h"

namespace cimc::inline support {
namespace {

using Dims = std::span<const int64_t>;

bool matches(Dims given, Dims wanted) {
  return std::ranges::equal(given, wanted, [](int64_t g, int64_t w) { return w < 0 || g == w; });
}

Shape without_ones(Dims dims) {
  Shape shape(std::from_range, dims);
  std::erase(shape, 1);
  return shape;
}

Shape joined(int64_t first, Dims rest) {
  Shape shape{first};
  shape.append_range(rest);
  return shape;
}

/// How an array is cut into steps: `rows` of its first axis make one, of the given shape.
struct Cut {
  int64_t rows = 0;
  Shape shape;
};

/// `step` is the input's shape, with a first dimension of 1 if that is a batch.
std::optional<Cut> find_cut(Dims array, Dims step) {
  if (array.empty()) return find_cut(Shape{1}, step);
  if (!step.empty() && step[0] == 0 && matches(array, step))
    return Cut{0, {std::from_range, array}};
  const Dims row = array.subspan(1);
  if (!step.empty() && matches(row, step.subspan(1)) && step[0] > 0 && array[0] % step[0] == 0) {
    return Cut{step[0], joined(step[0], row)};  // Joined along the first axis.
  }
  if (matches(row, step)) return Cut{1, {std::from_range, row}};  // Stacked along a new one.
  if (!step.empty() && step[0] == 1 && matches(array, step.subspan(1))) {
    return Cut{array[0], joined(1, array)};  // One sample without its batch axis.
  }
  // Axes of size 1 move no data: [N, 28, 28] serves for [1, 1, 28, 28].
  if (without_ones(row) == without_ones(step)) return Cut{1, {std::from_range, step}};
  if (without_ones(array) == without_ones(step)) return Cut{array[0], {std::from_range, step}};
  return std::nullopt;
}

[[noreturn]] void wrong_shape(std::string_view where, const TensorInfo& array,
                              const TensorInfo& input) {
  const auto sorted_row = [](const Shape& shape) {
    Shape row(std::from_range, shape | std::views::drop(1));
    std::ranges::sort(row);
    return row;
  };
  throw Error(where,
              fmt::format("the array '{}' is {}, but the input '{}' is {}", array.name,
                          to_string(array.shape), input.name, to_string(input.shape)),
              sorted_row(array.shape) == sorted_row(input.shape) && input.shape.size() > 2
                  ? "transpose the array to the model's order of axes"
                  : "give samples of that shape, joined along the first axis");
}

bool has_nan(const Tensor& tensor) {
  const auto any = []<class Bits>(std::span<const Bits> values, Bits infinity) {
    Bits largest = 0;
    for (const Bits bits : values) largest = std::max<Bits>(largest, bits & (Bits(-1) >> 1));
    return largest > infinity;
  };
  switch (tensor.type) {
    case DType::kFloat16:
      return any(tensor.as<uint16_t>(), uint16_t{0x7C00});
    case DType::kFloat32:
      return any(tensor.as<uint32_t>(), uint32_t{0xFF} << 23);
    case DType::kFloat64:
      return any(tensor.as<uint64_t>(), uint64_t{0x7FF} << 52);
    default:
      return false;
  }
}

/// The size of the batch axis, if all inputs start with one of the same size.
int64_t common_batch(const std::vector<TensorInfo>& inputs) {
  const auto batch_of = [](const TensorInfo& input) {
    return input.shape.size() == 2 || input.shape.size() >= 4 ? input.shape[0] : 1;
  };
  const auto agrees = [&](const TensorInfo& input) {
    return batch_of(input) == batch_of(inputs[0]);
  };
  return std::ranges::all_of(inputs, agrees) ? std::max<int64_t>(batch_of(inputs[0]), 1) : 1;
}

DataItems stream_items(Samples& arrays) {
  return {[&arrays, index = 0](const std::vector<TensorInfo>&) mutable -> std::optional<DataItem> {
    std::optional<Tensors> tensors = arrays.next();
    if (!tensors) return std::nullopt;
    return to_item(fmt::format("item {} of the samples", index++), *std::move(tensors));
  }};
}

}  // namespace

SampleReader::SampleReader(const std::filesystem::path& path, std::vector<TensorInfo> inputs,
                           const Preprocessing& preprocessing)
    : SampleReader(open_data_files(path, inputs.size(), preprocessing), path.string(), inputs,
                   preprocessing) {}

SampleReader::SampleReader(Samples& arrays, std::vector<TensorInfo> inputs,
                           const Preprocessing& preprocessing)
    : SampleReader(stream_items(arrays), "the samples", std::move(inputs), preprocessing) {}

SampleReader::SampleReader(DataItems items, std::string where, std::vector<TensorInfo> inputs,
                           Preprocessing preprocessing)
    : items_(std::move(items)),
      where_(where),
      inputs_(std::move(inputs)),
      preprocessing_(std::move(preprocessing)) {
  if (inputs_.empty()) throw Error(where, "is for a model without inputs", "leave the data out");
  for (TensorInfo& input : inputs_) {
    if (input.shape.empty() || input.shape[0] >= 0) continue;
    input.shape[0] = 1;
    any_rows_.push_back(input.name);
  }
  batch_ = common_batch(inputs_);
  first_ = read_run();
  if (!first_) throw Error(where, "holds no samples", "give at least one");
  if (items_.all_images) {
    count_ = ceil_div(*items_.count, batch_);
  } else if (items_.count == 1) {
    count_ = ceil_div(steps_, batch_);
  }
}

std::optional<Tensors> SampleReader::next() {
  std::optional<Tensors> run = first_ ? std::exchange(first_, std::nullopt) : read_run();
  if (run && levels_) levels_->add(run->begin()->second);
  return run;
}

void SampleReader::watch_pixel_levels() {
  const Preprocessing& how = preprocessing_;
  const bool given = how.scale != 0 || !how.mean.empty() || !how.deviation.empty();
  if (given || items_.all_images || inputs_.size() > 1) return;
  const TensorInfo& input = inputs_[0];
  const bool holds_levels = !is_float(input.type) && input.type != DType::kInt8;
  if (holds_levels || element_count(input.shape) == 0) return;
  if (const auto layout = image_layout(input.shape)) levels_.emplace(*layout);
}

Preprocessing SampleReader::preprocessing_alike() const {
  return levels_ ? levels_->normalize_alike(preprocessing_) : preprocessing_;
}

SampleReader::Feed SampleReader::open_feed(const DataItem& item, const TensorInfo& input) const {
  Shape step = input.shape;
  if (batch_ > 1) step[0] = 1;
  const auto has_rows = [&](const TensorInfo& other) {
    return item.arrays.contains(other.name) && item.arrays.at(other.name)()->rows() > 0;
  };
  const auto feed = [&](std::unique_ptr<ArrayReader> array) -> Feed {
    // Beside the samples of other inputs, an array without rows is an empty tensor.
    if (array->rows() == 0 && std::ranges::contains(any_rows_, input.name) &&
        std::ranges::any_of(inputs_, has_rows))
      step[0] = 0;
    std::optional<Cut> cut = find_cut(array->info().shape, step);
    if (!cut) wrong_shape(item.where, array->info(), input);
    return {std::move(array), cut->rows, std::move(cut->shape)};
  };
  if (const auto named = item.arrays.find(input.name); named != item.arrays.end()) {
    return feed(named->second());
  }
  if (inputs_.size() == 1) {
    if (item.arrays.size() == 1) return feed(item.arrays.begin()->second());
    std::vector<Feed> fitting;
    for (const auto& [name, open] : item.arrays) {
      try {
        fitting.push_back(feed(open()));
      } catch (const Error&) {  // Labels, names and the like.
        continue;
      }
    }
    if (fitting.size() == 1) return std::move(fitting[0]);
  }
  throw Error(item.where,
              fmt::format("has no array named '{}', only {}", input.name,
                          std::vector<std::string>(std::from_range, std::views::keys(item.arrays))),
              fmt::format("save that input, {}, under its name", to_string(input.shape)));
}

bool SampleReader::open_next_item() {
  feeds_.clear();
  const std::optional<DataItem> item = items_.next(inputs_);
  if (!item) return false;
  const bool first = std::exchange(step_, 0) == 0 && runs_ == 0;
  where_ = item->where;
  try {
    open_feeds(*item);
  } catch (const Error&) {
    if (!first || batch_ == 1) throw;
    batch_ = 1;  // The data may stack whole runs along a new axis.
    open_feeds(*item);
  }
  return true;
}

void SampleReader::open_feeds(const DataItem& item) {
  feeds_.clear();
  const TensorInfo* counted = nullptr;
  steps_ = 1;
  for (TensorInfo& input : inputs_) {
    const Feed& feed = feeds_.emplace_back(open_feed(item, input));
    input.shape = feed.shape;
    if (batch_ > 1) input.shape[0] = batch_;
    if (!input.shape.empty() && input.shape[0] == 0) continue;  // It suits any number of samples.
    const int64_t steps = feed.array->rows() / std::max<int64_t>(feed.rows, 1);
    if (counted != nullptr && steps != steps_) {
      throw Error(where_,
                  fmt::format("has {} samples for '{}' but {} for '{}'", steps_, counted->name,
                              steps, input.name),
                  "give each input the same number");
    }
    counted = &input;
    steps_ = steps;
  }
}

Tensor SampleReader::read_step(Feed& feed, const TensorInfo& input) const {
  Tensor tensor{.type = feed.array->info().type, .shape = feed.shape};
  feed.array->read(feed.rows, tensor.bytes);
  const auto refuse = [&](std::string_view cause, std::string_view remedy) {
    throw Error(where_, fmt::format("sample {} of '{}' {}", step_, input.name, cause), remedy);
  };
  if (has_nan(tensor)) refuse("holds a NaN", "repair or remove that sample");
  if (tensor.type == input.type || is_float(input.type)) return cast(std::move(tensor), input.type);
  Tensor converted = cast(tensor, input.type);
  if (!std::ranges::equal(cast(converted, DType::kFloat64).as<double>(),
                          cast(tensor, DType::kFloat64).as<double>())) {
    refuse(fmt::format("has values that are not {}", to_string(input.type)),
           "give the whole numbers that the model takes");
  }
  return converted;
}

std::optional<Tensors> SampleReader::read_run() {
  Tensors run;
  int64_t rows = 0;
  for (; rows < batch_; ++rows, ++step_) {
    while (step_ == steps_ && open_next_item()) continue;
    if (step_ == steps_) break;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      Tensor step = read_step(feeds_[i], inputs_[i]);
      if (rows == 0) {
        run[inputs_[i].name] = {step.type, inputs_[i].shape, std::move(step.bytes)};
      } else {
        run[inputs_[i].name].bytes.append_range(step.bytes);
      }
    }
  }
  if (rows == 0) return std::nullopt;
  if (rows < batch_) {
    for (Tensor& tensor : std::views::values(run)) {
      const std::vector last(tensor.bytes.end() - std::ssize(tensor.bytes) / rows,
                             tensor.bytes.end());
      for (int64_t row = rows; row < batch_; ++row) tensor.bytes.append_range(last);
    }
    padded_run_rows_ = rows;
    padded_run_ = runs_;
  }
  ++runs_;
  return run;
}

}  // namespace cimc::inline support
