#include "tools/stats/accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "support/error.h"
#include "support/text.h"

namespace cimc::inline tools {
namespace {

bool holds_scores(const TensorInfo& output) {
  const auto row = output.shape | std::views::drop(output.shape.size() > 1 ? 1 : 0);
  return std::ranges::count_if(row, [](int64_t dim) { return dim != 1; }) == 1;
}

}  // namespace

void NoiseMeter::add(const Tensor& want, const Tensor& got) {
  const Tensor wide_want = cast(want, DType::kFloat64), wide_got = cast(got, DType::kFloat64);
  const auto wanted = wide_want.as<double>(), given = wide_got.as<double>();
  const bool alike = want.shape == got.shape;
  for (size_t i = 0; i < wanted.size(); ++i) add(wanted[i], alike ? given[i] : 0);
}

double NoiseMeter::decibels() const {
  return noise == 0 ? std::numeric_limits<double>::infinity() : 10 * std::log10(signal / noise);
}

TopMeter::TopMeter(std::vector<int64_t> labels, std::string where,
                   const std::vector<TensorInfo>& outputs)
    : labels_(std::move(labels)), where_(std::move(where)) {
  const auto scores = std::ranges::find_if(outputs, holds_scores);
  if (scores == outputs.end()) {
    throw Error(where_, "no output of the model has one score for each class",
                "leave out --labels");
  }
  output_ = scores->name;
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
