#include "frontend/export/plane_writer.h"

#include <cmath>
#include <limits>

#include "support/error.h"

namespace cimc::inline frontend {
namespace {

using Name = ModelWriter::Name;

constexpr float kInt8Offset = 128;

/// The entries of some outputs, in a table that has `each` for every output or is empty.
std::vector<int32_t> part(const std::vector<int32_t>& table, Range outputs, int64_t each = 1) {
  if (table.empty()) return {};
  return {table.begin() + outputs.begin * each, table.begin() + outputs.end * each};
}

Taps band_of(const Taps& y, const Region& region) {
  const Range rows = region.output_rows();
  Taps band{y.taps, part(y.index, rows, y.taps), part(y.weight, rows, y.taps), part(y.phase, rows)};
  for (int32_t& index : band.index) index -= static_cast<int32_t>(region.input_top);
  return band;
}

/// One tap's entry for each output along an axis.
std::vector<int32_t> column(const std::vector<int32_t>& table, int64_t taps, int64_t tap) {
  std::vector<int32_t> result;
  for (size_t i = tap; i < table.size(); i += taps) result.push_back(table[i]);
  return result;
}

/// One axis's share of each output's place in an input of [rows][cols][phases].
std::vector<int64_t> places(const Taps& axis, int64_t tap, int64_t stride) {
  std::vector<int64_t> result;
  for (const int32_t index : column(axis.index, axis.taps, tap)) {
    result.push_back(index * stride + (axis.phase.empty() ? 0 : axis.phase[result.size()]));
  }
  return result;
}

}  // namespace

Name PlaneWriter::to_planes(const Name& tensor, const Edge& edge) {
  Name x = tensor;
  if (!std::ranges::is_sorted(edge.order)) x = transpose(reshape(x, edge.view), edge.order);
  const auto [images, rows, cols, channels] = edge.extent;
  return transpose(reshape(x, {images, rows, cols, channels}), {0, 3, 1, 2});
}

Name PlaneWriter::from_planes(const Name& planes, const Edge& edge) {
  Name x = transpose(planes, {0, 2, 3, 1});
  if (!std::ranges::is_sorted(edge.order)) {
    Shape transposed(edge.order.size());
    Shape inverse(edge.order.size());
    for (int64_t axis = 0; axis < std::ssize(edge.order); ++axis) {
      transposed[axis] = edge.view[edge.order[axis]];
      inverse[edge.order[axis]] = axis;
    }
    x = transpose(reshape(x, transposed), inverse);
  }
  return reshape(x, edge.tensor.shape);
}

Name PlaneWriter::take_rows(const Name& planes, Range held, Range wanted) {
  if (wanted == held) return planes;
  const Range rows = wanted.shifted(-held.begin);
  // ONNX Runtime keeps a dead tensor's memory for the next one of the same shape. If it knew the
  // shapes, it would keep every layer's for the next band.
  return op("Slice", {planes, hidden_ints({rows.begin}), ints({rows.end}), ints({2})});
}

PlaneWriter::Frame PlaneWriter::frame(const Region& region, Window y, Window x) {
  y.pad_before += region.input_top - region.output_top * y.stride;
  Frame result{.pads = Shape(4)};
  const auto fit = [&](int axis, Window window, int64_t inputs, int64_t outputs) {
    const Range wanted = footprint({0, outputs}, window);
    Range kept{std::clamp<int64_t>(wanted.begin, 0, inputs),
               std::clamp<int64_t>(wanted.end, 0, inputs)};
    result.pads[axis] = std::clamp<int64_t>(-wanted.begin, 0, wanted.size());
    result.pads[axis + 2] = wanted.size() - kept.size() - result.pads[axis];
    // Less than a stride of spare inputs makes no further output, and needs no cropping.
    if (inputs - kept.end < window.stride && !kept.empty()) kept.end = inputs;
    return kept;
  };
  result.rows = fit(0, y, region.input.rows, region.output.rows);
  result.cols = fit(1, x, region.input.cols, region.output.cols);
  return result;
}

Name PlaneWriter::crop(const Name& planes, const Region& region, const Frame& frame) {
  if (frame.rows.size() == region.input.rows && frame.cols.size() == region.input.cols)
    return planes;
  return op("Slice", {planes, ints({frame.rows.begin, frame.cols.begin}),
                      ints({frame.rows.end, frame.cols.end}), ints({2, 3})});
}

Name PlaneWriter::pad(const Name& planes, const Frame& frame, const Name& filler) {
  const Shape& pads = frame.pads;
  return op("Pad", {planes, ints({0, 0, pads[0], pads[1], 0, 0, pads[2], pads[3]}), filler});
}

std::vector<ModelWriter::Attribute> PlaneWriter::window_attributes(Window y, Window x,
                                                                   const Shape& pads) {
  return {{"kernel_shape", Shape{y.kernel, x.kernel}},
          {"strides", Shape{y.stride, x.stride}},
          {"dilations", Shape{y.dilation, x.dilation}},
          {"pads", pads}};
}

Name PlaneWriter::max_pool(const Name& floats, const Region& region, const Pool& pool) {
  const Frame window = frame(region, pool.y, pool.x);
  Name x = crop(floats, region, window);
  Shape pads = window.pads;
  // ONNX Runtime takes no padding as large as the kernel.
  if (std::max(pads[0], pads[2]) >= pool.y.kernel || std::max(pads[1], pads[3]) >= pool.x.kernel) {
    x = pad(x, window, scalar(std::numeric_limits<float>::lowest()));
    pads = Shape(4);
  }
  return op("MaxPool", {x}, window_attributes(pool.y, pool.x, pads));
}

Name PlaneWriter::divide_by_place(const Name& floats, const Region& region, const Pool& pool) {
  if (pool.row_divisors.empty()) return floats;
  const Name divisors =
      op("Mul", {constant(part(pool.row_divisors, region.output_rows()), {region.output.rows, 1}),
                 constant(pool.col_divisors, {std::ssize(pool.col_divisors)})});
  return op("Div", {floats, cast(divisors, DType::kFloat32)});
}

Name PlaneWriter::resample(const Name& planes, DType type, const Region& region,
                           const Resample& resample) {
  const auto [images, rows, cols, channels] = region.output;
  const auto& [all_rows, x, phases] = resample;
  const Taps y = band_of(all_rows, region);
  const auto is_one = [](int32_t weight) { return weight == 1; };
  const bool weighted =
      !std::ranges::all_of(y.weight, is_one) || !std::ranges::all_of(x.weight, is_one);
  // Channels-last, each tap is one Gather of whole pixels.
  const Name pixels = reshape(transpose(planes, {0, 2, 3, 1}), {images, -1, channels});
  Name sum;
  for (int64_t i = 0; i < y.taps; ++i) {
    for (int64_t j = 0; j < x.taps; ++j) {
      const Name index = op("Add", {constant(places(y, i, region.input.cols * phases), {rows, 1}),
                                    constant(places(x, j, phases), {cols})});
      Name term = op("Gather", {pixels, index}, {{"axis", 1}});
      if (weighted) {
        const Name weights = op("Mul", {constant(column(y.weight, y.taps, i), {rows, 1, 1}),
                                        constant(column(x.weight, x.taps, j), {cols, 1})});
        term = op("Mul", {term, cast(weights, type)});
      }
      sum = sum.empty() ? term : op("Add", {sum, term});
    }
  }
  return transpose(sum, {0, 3, 1, 2});
}

Name PlaneWriter::combine(Combine how, const Name& v, const Name& r) {
  switch (how) {
    case Combine::kAdd:
      return op("Add", {v, r});
    case Combine::kMul:
      return op("Mul", {v, r});
    case Combine::kDiv:
      return op("Div", {v, r});
    case Combine::kMin:
      return op("Min", {v, r});
    case Combine::kMax:
      return op("Max", {v, r});
    case Combine::kNone:
      break;
  }
  internal_error("the layer has no second operand");
}

Name PlaneWriter::clamp(const Name& v, float low, float high) {
  if (std::isinf(high) && low == 0) return op("Relu", {v});
  if (std::isinf(high) && std::isinf(low)) return v;
  return op("Clip", {v, scalar(low), scalar(high)});
}

Name PlaneWriter::to_codes(const Name& v, int32_t zero) {
  return op("QuantizeLinear", {v, scalar(1.0F), scalar(static_cast<uint8_t>(zero))});
}

Name PlaneWriter::encode(const Name& planes, DType type, const Quantization& quantization) {
  if (type == DType::kUint8) return planes;
  const Name floats = cast(planes, DType::kFloat32);
  if (type == DType::kInt8) return cast(op("Add", {floats, scalar(kInt8Offset)}), DType::kUint8);
  const Name steps = by_channel("Div", floats, quantization.scale);
  return to_codes(by_channel("Add", steps, quantization.origin), quantization.zero);
}

Name PlaneWriter::decode(const Name& codes, DType type, const Quantization& quantization) {
  if (type == DType::kUint8) return codes;
  const Name floats = cast(codes, DType::kFloat32);
  if (type == DType::kInt8) return cast(op("Sub", {floats, scalar(kInt8Offset)}), type);
  std::vector<float> zeros(quantization.scale.size());
  for (int64_t c = 0; c < std::ssize(zeros); ++c) zeros[c] = quantization.origin_of(c);
  return cast(by_channel("Mul", by_channel("Sub", floats, zeros), quantization.scale), type);
}

}  // namespace cimc::inline frontend
