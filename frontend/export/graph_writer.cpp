#include "frontend/export/graph_writer.h"

#include <cmath>
#include <limits>

#include "support/error.h"

namespace cimc::inline frontend {
namespace {

using Name = ModelWriter::Name;

constexpr float kInt8Offset = 128;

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

GraphWriter::GraphWriter(const Network& network)
    : ModelWriter(network.name, network.opset, network.inputs, network.outputs),
      network_(network) {}

std::string GraphWriter::write() {
  Links links;
  for (const TensorInfo& input : network_.inputs) links[input.name] = input.name;
  for (const auto& step : network_.steps) {
    if (const auto* graph = std::get_if<Graph>(&step)) {
      write_graph(*graph, links);
      continue;
    }
    set_prefix("host");
    for (const auto& [name, tensor] : inline_model(std::get<HostStep>(step).model, links)) {
      links[name] = tensor;
    }
  }
  set_prefix("output");
  return finish(links);
}

void GraphWriter::write_graph(const Graph& graph, Links& links) {
  graph_ = &graph;
  tensors_.assign(graph.values.size(), "");
  for (const Port& port : graph.inputs) {
    set_prefix(port.edge.tensor.name);
    tensors_[port.value] = write_input(port, to_planes(links.at(port.edge.tensor.name), port.edge));
  }
  for (size_t id = 0; id < graph.values.size(); ++id) {
    set_prefix(graph.values[id].name);
    if (!graph.values[id].constant.empty()) tensors_[id] = write_constant(graph.values[id]);
  }
  for (const Layer& layer : graph.layers) {
    set_prefix(layer.name);
    tensors_[layer.output] = write_layer(layer);
  }
  for (const Port& port : graph.outputs) {
    set_prefix(port.edge.tensor.name);
    links[port.edge.tensor.name] = from_planes(write_output(port, tensors_[port.value]), port.edge);
  }
}

Name GraphWriter::to_planes(const Name& tensor, const Edge& edge) {
  Name x = tensor;
  if (!std::ranges::is_sorted(edge.order)) x = transpose(reshape(x, edge.view), edge.order);
  const auto [images, rows, cols, channels] = edge.extent;
  return transpose(reshape(x, {images, rows, cols, channels}), {0, 3, 1, 2});
}

Name GraphWriter::from_planes(const Name& planes, const Edge& edge) {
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

Name GraphWriter::read(const Layer& layer, const Operand& operand) {
  // The operator that combines a second operand broadcasts it by itself.
  const bool may_broadcast = &operand == &layer.operand && operand.parts.size() == 1;
  std::vector<Name> parts;
  for (const Part& part : operand.parts) {
    const Value& source = value(part.value);
    Name x = tensors_[part.value];
    if (part.first != 0 || part.step != 1 || part.count != source.extent.channels) {
      Shape channels(part.count);
      for (int64_t i = 0; i < part.count; ++i) channels[i] = part.first + i * part.step;
      x = op("Gather", {x, ints(channels)}, {{"axis", 1}});
    }
    const int64_t images = output_extent(layer).images;
    const Extent full{images, operand.rows, operand.cols, source.extent.channels};
    if (source.extent != full && !may_broadcast) {
      x = op("Expand", {x, ints({images, part.count, operand.rows, operand.cols})});
    }
    parts.push_back(x);
  }
  return parts.size() == 1 ? parts[0] : op("Concat", parts, {{"axis", 1}});
}

GraphWriter::Frame GraphWriter::frame(const Layer& layer, Window y, Window x) const {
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
  result.rows = fit(0, y, layer.input.rows, output_extent(layer).rows);
  result.cols = fit(1, x, layer.input.cols, output_extent(layer).cols);
  return result;
}

Name GraphWriter::crop(const Name& planes, const Layer& layer, const Frame& frame) {
  if (frame.rows.size() == layer.input.rows && frame.cols.size() == layer.input.cols) return planes;
  return op("Slice", {planes, ints({frame.rows.begin, frame.cols.begin}),
                      ints({frame.rows.end, frame.cols.end}), ints({2, 3})});
}

Name GraphWriter::pad(const Name& planes, const Frame& frame, const Name& filler) {
  const Shape& pads = frame.pads;
  return op("Pad", {planes, ints({0, 0, pads[0], pads[1], 0, 0, pads[2], pads[3]}), filler});
}

std::vector<ModelWriter::Attribute> GraphWriter::window_attributes(Window y, Window x,
                                                                   const Shape& pads) {
  return {{"kernel_shape", Shape{y.kernel, x.kernel}},
          {"strides", Shape{y.stride, x.stride}},
          {"dilations", Shape{y.dilation, x.dilation}},
          {"pads", pads}};
}

Name GraphWriter::max_pool(const Name& floats, const Layer& layer, const Pool& pool) {
  const Frame window = frame(layer, pool.y, pool.x);
  Name x = crop(floats, layer, window);
  Shape pads = window.pads;
  // ONNX Runtime takes no padding as large as the kernel.
  if (std::max(pads[0], pads[2]) >= pool.y.kernel || std::max(pads[1], pads[3]) >= pool.x.kernel) {
    x = pad(x, window, scalar(std::numeric_limits<float>::lowest()));
    pads = Shape(4);
  }
  return op("MaxPool", {x}, window_attributes(pool.y, pool.x, pads));
}

Name GraphWriter::divide_by_place(const Name& floats, const Pool& pool) {
  if (pool.row_divisors.empty()) return floats;
  const Name divisors = op("Mul", {constant(pool.row_divisors, {std::ssize(pool.row_divisors), 1}),
                                   constant(pool.col_divisors, {std::ssize(pool.col_divisors)})});
  return op("Div", {floats, cast(divisors, DType::kFloat32)});
}

Name GraphWriter::resample(const Name& planes, DType type, const Layer& layer,
                           const Resample& resample) {
  const auto [images, rows, cols, channels] = output_extent(layer);
  const auto& [y, x, phases] = resample;
  const auto is_one = [](int32_t weight) { return weight == 1; };
  const bool weighted =
      !std::ranges::all_of(y.weight, is_one) || !std::ranges::all_of(x.weight, is_one);
  // Channels-last, each tap is one Gather of whole pixels.
  const Name pixels = reshape(transpose(planes, {0, 2, 3, 1}), {images, -1, channels});
  Name sum;
  for (int64_t i = 0; i < y.taps; ++i) {
    for (int64_t j = 0; j < x.taps; ++j) {
      const Name index = op("Add", {constant(places(y, i, layer.input.cols * phases), {rows, 1}),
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

Name GraphWriter::combine(Combine how, const Name& v, const Name& r) {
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

Name GraphWriter::clamp(const Name& v, float low, float high) {
  if (std::isinf(high) && low == 0) return op("Relu", {v});
  if (std::isinf(high) && std::isinf(low)) return v;
  return op("Clip", {v, scalar(low), scalar(high)});
}

Name GraphWriter::to_codes(const Name& v, int32_t zero) {
  return op("QuantizeLinear", {v, scalar(1.0F), scalar(static_cast<uint8_t>(zero))});
}

Name GraphWriter::encode(const Name& planes, DType type, const Quantization& quantization) {
  if (type == DType::kUint8) return planes;
  const Name floats = cast(planes, DType::kFloat32);
  if (type == DType::kInt8) return cast(op("Add", {floats, scalar(kInt8Offset)}), DType::kUint8);
  const Name steps = by_channel("Div", floats, quantization.scale);
  return to_codes(by_channel("Add", steps, quantization.origin), quantization.zero);
}

Name GraphWriter::decode(const Name& codes, DType type, const Quantization& quantization) {
  if (type == DType::kUint8) return codes;
  const Name floats = cast(codes, DType::kFloat32);
  if (type == DType::kInt8) return cast(op("Sub", {floats, scalar(kInt8Offset)}), type);
  std::vector<float> zeros(quantization.scale.size());
  for (int64_t c = 0; c < std::ssize(zeros); ++c)
    zeros[c] = static_cast<float>(quantization.zero_of(c));
  return cast(by_channel("Mul", by_channel("Sub", floats, zeros), quantization.scale), type);
}

}  // namespace cimc::inline frontend
