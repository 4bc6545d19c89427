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

void refuse_other_values(const Data& data, const ConstantInputs& constants) {
  const auto* path = std::get_if<std::filesystem::path>(&data);
  if (path == nullptr || constants.empty()) return;
  const std::vector<std::filesystem::path> files = list_data_files(*path);
  if (files.empty() || extension_of(files[0]) != ".npz") return;
  const ArrayFile arrays = open_npz(files[0]);
  for (const DebugInfo::ConstantInput& constant : constants) {
    const std::vector<double> fixed = numbers_of(constant);
    if (!arrays.contains(constant.name) || fixed.empty()) continue;
    const Tensor array = arrays.at(constant.name)()->read_all();
    const Tensor given = cast(array, DType::kFloat64);
    // The constant as the array's type would hold it, if that is a float.
    Tensor wanted = Tensor::zeros(DType::kFloat64, {std::ssize(fixed)});
    std::ranges::copy(fixed, wanted.as<double>().begin());
    if (is_float(array.type)) wanted = cast(cast(wanted, array.type), DType::kFloat64);
    for (const auto [i, value] : std::views::enumerate(given.as<double>())) {
      const double want = wanted.as<double>()[i % fixed.size()];
      if (value == want) continue;
      throw Error(
          files[0].string(),
          fmt::format("has {} for '{}', which --constant fixed at {}", value, constant.name, want),
          "compile with the data's value, or leave that array out");
    }
  }
}

}  // namespace cimc::inline tools
