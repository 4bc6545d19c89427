#include "tools/api/constant_inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <span>

#include "support/data/data_files.h"
#include "support/files.h"

namespace cimc::inline tools {
namespace {

std::vector<double> numbers_of(const DebugInfo::ConstantInput& constant) {
  std::vector<double> numbers(constant.numbers.size() / sizeof(double));
  std::copy_n(constant.numbers.data(), numbers.size() * sizeof(double),
              reinterpret_cast<char*>(numbers.data()));
  return numbers;
}

void refuse_other_values(const Tensor& array, const DebugInfo::ConstantInput& constant,
                         const std::string& where) {
  const std::vector<double> fixed = numbers_of(constant);
  if (fixed.empty()) return;
  const Tensor given = cast(array, DType::kFloat64);
  // The constant as the array's type would hold it, if that is a float.
  Tensor wanted = Tensor::zeros(DType::kFloat64, {std::ssize(fixed)});
  std::ranges::copy(fixed, wanted.as<double>().begin());
  if (is_float(array.type)) wanted = cast(cast(wanted, array.type), DType::kFloat64);
  for (const auto [i, value] : std::views::enumerate(given.as<double>())) {
    const double want = wanted.as<double>()[i % fixed.size()];
    if (value == want) continue;
    throw Error(
        where,
        fmt::format("has {} for '{}', which --constant fixed at {}", value, constant.name, want),
        "compile with the data's value, or leave that array out");
  }
}

}  // namespace

ConstantInputs constant_inputs(const QuantizeOptions& options) {
  ConstantInputs constants;
  for (const auto& [name, numbers] : options.constants) {
    const auto shape = options.shapes.find(name);
    const auto* bytes = reinterpret_cast<const char*>(numbers.data());
    constants.push_back({name, shape == options.shapes.end() ? Shape{} : shape->second,
                         std::string(bytes, bytes + numbers.size() * sizeof(double))});
  }
  return constants;
}

void make_constants(SourceModel& source, const ConstantInputs& constants) {
  for (const DebugInfo::ConstantInput& constant : constants) {
    source.make_constant(constant.name, numbers_of(constant),
                         constant.shape.empty() ? nullptr : &constant.shape);
  }
}

CheckedData::CheckedData(const Data& data, const ConstantInputs& constants) : data_(data) {
  if (constants.empty()) return;
  if (Samples* const* stream = std::get_if<Samples*>(&data)) {
    data_ = &observed_.emplace(**stream, [&constants](const Tensors& sample) {
      for (const DebugInfo::ConstantInput& constant : constants) {
        if (!sample.contains(constant.name)) continue;
        refuse_other_values(sample.at(constant.name), constant, "the data");
      }
    });
    return;
  }
  const auto files = list_data_files(std::get<std::filesystem::path>(data));
  if (files.empty() || extension_of(files[0]) != ".npz") return;
  const ArrayFile arrays = open_npz(files[0]);
  for (const DebugInfo::ConstantInput& constant : constants) {
    if (!arrays.contains(constant.name)) continue;
    refuse_other_values(arrays.at(constant.name)()->read_all(), constant, files[0].string());
  }
}

}  // namespace cimc::inline tools
