#include "tools/stats/top_meter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "support/error.h"
#include "support/text.h"

namespace cimc::inline tools {
namespace {

/// The length of a sample's only axis that is not 1; 0 if there is none such, and -1 if it varies.
int64_t score_count(const TensorInfo& output) {
  Shape row(std::from_range, output.shape | std::views::drop(output.shape.size() > 1 ? 1 : 0));
  std::erase(row, 1);
  return row.size() == 1 ? row[0] : 0;
}

std::string listed(const std::vector<TensorInfo>& outputs) {
  const auto describe = [](const TensorInfo& output) {
    return fmt::format("'{}' {}", output.name, to_string(output.shape));
  };
  return fmt::to_string(fmt::join(outputs | std::views::transform(describe), ", "));
}

std::string choose_output(std::vector<TensorInfo> left, std::string_view chosen, int64_t classes,
                          std::string_view where) {
  std::erase_if(left, [](const TensorInfo& output) { return score_count(output) == 0; });
  if (left.empty()) {
    throw Error(where, "no output of the model has one score for each class", "leave out --labels");
  }
  if (!chosen.empty()) {
    if (std::ranges::contains(left, chosen, &TensorInfo::name)) return std::string(chosen);
    throw Error(fmt::format("--score {}", chosen), "names no output with one score for each class",
                "name one of " + listed(left));
  }
  const auto prefer = [&](auto fits) {
    const auto is_better = [&](const TensorInfo& output) { return fits(score_count(output)); };
    if (std::ranges::any_of(left, is_better)) std::erase_if(left, std::not_fn(is_better));
  };
  prefer([&](int64_t scores) { return scores < 0 || scores >= classes; });
  prefer([&](int64_t scores) { return scores == classes; });
  if (left.size() == 1) return left[0].name;
  throw Error(where,
              fmt::format("has classes up to {}, which fit no output better than another: {}",
                          classes - 1, listed(left)),
              "name the one to score with --score OUTPUT");
}

}  // namespace

TopMeter::TopMeter(std::vector<int64_t> labels, std::string where,
                   const std::vector<TensorInfo>& outputs, std::string_view chosen)
    : labels_(std::move(labels)), where_(std::move(where)) {
  if (labels_.empty()) throw Error(where_, "holds no labels", "give one for each sample");
  const auto [least, most] = std::ranges::minmax(labels_);
  if (least < 0) {
    throw Error(where_, fmt::format("has the class {}", least), "number the classes from 0");
  }
  output_ = choose_output(outputs, chosen, most + 1, where_);
}

void TopMeter::add(const Tensors& outputs) {
  const Tensor tensor = cast(outputs.at(output_), DType::kFloat64);
  const std::span<const double> all = tensor.as<double>();
  const int64_t rows = tensor.shape.size() > 1 ? tensor.shape[0] : 1;
  for (int64_t row = 0; row < rows; ++row) {
    const auto scores = all.subspan(row * (all.size() / rows), all.size() / rows);
    if (seen_ == std::ssize(labels_)) {
      throw Error(where_,
                  fmt::format("has {}, and there are more samples", counted(seen_, "label")),
                  "give one for each sample");
    }
    const int64_t label = labels_[seen_++];
    if (label >= std::ssize(scores)) {
      throw Error(
          where_,
          fmt::format("has the class {}, but '{}' has {} scores", label, output_, scores.size()),
          "number the classes from 0, as the model does");
    }
    // Of equal scores the first wins, as in argmax.
    int64_t rank = 0;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      rank += i < label ? !(scores[i] < scores[label]) : i > label && !(scores[i] <= scores[label]);
    }
    top1_ += rank < 1;
    top5_ += rank < 5;
  }
}

void TopMeter::finish() const {
  if (seen_ == std::ssize(labels_)) return;
  const bool may_be_heading = std::ssize(labels_) == seen_ + 1 && labels_[0] == 0;
  throw Error(
      where_,
      fmt::format("has {} for {}", counted(std::ssize(labels_), "label"), counted(seen_, "sample")),
      may_be_heading ? "if the first 0 is a heading from pandas, save with header=False"
                     : "give one for each sample");
}

}  // namespace cimc::inline tools
