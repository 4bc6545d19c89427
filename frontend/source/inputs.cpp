#include "frontend/source/inputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "support/error.h"

namespace cimc::inline frontend::importer {
namespace {

TensorId find_input(const SourceGraph& graph, const std::string& name, std::string_view option) {
  std::vector<std::string_view> names;
  for (const TensorId id : graph.inputs) {
    if (graph[id].name == name) return id;
    names.push_back(graph[id].name);
  }
  throw Error(graph.path, fmt::format("it has no input '{}'", name),
              fmt::format("give {} for one of: {}", option, fmt::join(names, ", ")));
}

void apply_shape(const SourceGraph& graph, SourceTensor& input, const Shape& given) {
  const auto agrees = [](int64_t declared, int64_t size) {
    return declared <= 0 || declared == size;
  };
  if (!std::ranges::all_of(given, [](int64_t size) { return size >= 0; }) ||
      (input.shape && !std::ranges::equal(*input.shape, given, agrees))) {
    throw Error(graph.path,
                fmt::format("input '{}' has shape {}, which cannot be {}", input.name,
                            to_string(input.info().shape), to_string(given)),
                "give a shape that differs only in the dynamic dimensions");
  }
  input.shape = given;
}

/// The last dynamic dimension takes what the others leave of `count`, and any other is 1.
Shape shape_for(const SourceTensor& input, int64_t count) {
  Shape shape = input.shape.value_or(count == 1 ? Shape{} : Shape{-1});
  const auto last = std::ranges::find_last_if(shape, [](int64_t size) { return size < 0; });
  for (int64_t& size : shape) size = size < 0 ? 1 : size;
  if (!last.empty())
    last.front() = std::max<int64_t>(count / std::max<int64_t>(element_count(shape), 1), 1);
  return shape;
}

/// Floats may round, but nothing else may change a number.
bool can_hold(DType type, double number) {
  constexpr double kLargestExactInteger = 0x1p53 - 1;
  if (std::isnan(number) || (!is_float(type) && std::abs(number) > kLargestExactInteger))
    return false;
  const Tensor given = make_tensor(DType::kFloat64, {}, std::vector{number});
  const double held = cast(cast(given, type), DType::kFloat64).as<double>()[0];
  return is_float(type) ? std::isinf(held) == std::isinf(number) : held == number;
}

}  // namespace

void fix_input_shapes(SourceGraph& graph, const std::map<std::string, Shape>& shapes) {
  for (const auto& [name, shape] : shapes) {
    apply_shape(graph, graph[find_input(graph, name, "--shape")], shape);
  }
  for (const TensorId id : graph.inputs) {
    SourceTensor& input = graph[id];
    const std::string declared = to_string(input.info().shape);
    if (input.shape && input.shape->size() > 1 && input.shape->front() < 0)
      input.shape->front() = 1;
    if (!input.has_fixed_shape()) {
      throw Error(graph.path,
                  fmt::format("input '{}' has the dynamic shape {}", input.name, declared),
                  fmt::format("give its dimensions with --shape {}=N,...", input.name));
    }
    check_size(*input.shape, false, fmt::format("{}: input '{}'", graph.path, input.name));
  }
}

void make_input_constant(SourceGraph& graph, const std::string& name,
                         std::span<const double> numbers, const Shape* shape) {
  const TensorId id = find_input(graph, name, "--constant");
  const std::string where = fmt::format("{}: input '{}'", graph.path, name);
  SourceTensor& input = graph[id];
  if (shape != nullptr) apply_shape(graph, input, *shape);
  const Shape fixed = shape_for(input, std::ssize(numbers));
  check_size(fixed, false, where);
  const int64_t count = element_count(fixed);
  if (numbers.size() != 1 && std::ssize(numbers) != count) {
    throw Error(where,
                fmt::format("it has shape {}, but --constant gives {} numbers",
                            to_string(input.info().shape), numbers.size()),
                "give one for all its elements, or one for each");
  }
  for (const double number : numbers) {
    if (can_hold(input.type, number)) continue;
    throw Error(where, fmt::format("it is {}, which cannot be {}", to_string(input.type), number),
                "give --constant a value of that type");
  }
  std::vector<double> elements(std::from_range, numbers);
  if (elements.size() == 1) elements.resize(count, numbers[0]);
  graph.set_constant(id, cast(make_tensor(DType::kFloat64, fixed, elements), input.type));
  std::erase(graph.inputs, id);
}

}  // namespace cimc::inline frontend::importer
