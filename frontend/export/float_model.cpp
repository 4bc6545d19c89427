// Layers are spelled the way that ONNX Runtime fuses best, since running this model is most of a
// compile's time.

#include "frontend/export/float_model.h"

#include "frontend/export/graph_writer.h"

namespace cimc::inline frontend {
namespace {

class FloatWriter final : public GraphWriter {
 public:
  FloatWriter(const Network& network, FloatModel& model) : GraphWriter(network), model_(model) {}

 private:
  Name write_input(const Port& port, const Name& planes) override {
    const Quantization& given = value(port.value).quantization;
    if (given.scale.empty()) return probe(cast(planes, DType::kFloat32), port.value);
    const Name codes = encode(planes, port.edge.tensor.type, given);
    return probe(decode(codes, DType::kFloat32, given), port.value);
  }

  Name write_constant(const Value& constant) override {
    return planes_of(constant.constant, constant.extent);
  }

  Name write_output(const Port& port, const Name& planes) override {
    const DType type = port.edge.tensor.type;
    if (type != DType::kUint8 && type != DType::kInt8) return cast(planes, type);
    const Quantization& given = value(port.value).quantization;
    return decode(encode(planes, DType::kFloat32, given), type, given);
  }

  Name write_layer(const Layer& layer) override {
    const Tail& tail = layer.tail;
    const Name input = read(layer, layer.input);
    Name v = std::visit([&](const auto& op) { return apply(layer, op, input); }, layer.op);
    if (tail.combine != Combine::kNone) {
      const Name r = affine(read(layer, layer.operand), tail.operand_gain, tail.operand_shift);
      v = combine(tail.combine, v, r);
    }
    v = clamp(by_channel("PRelu", v, tail.slope), tail.low, tail.high);
    if (!tail.function.empty()) {
      v = inline_model(tail.function, {{"x", probe(v, layer.output, true)}}).at("y");
    }
    // A model's own scales clip too, often in place of a Relu.
    if (const Quantization& given = value(layer.output).quantization; !given.scale.empty()) {
      v = decode(encode(v, DType::kFloat32, given), DType::kFloat32, given);
    }
    return probe(v, layer.output);
  }

  // Each of these includes the tail's gain and shift.

  Name apply(const Layer& layer, const Conv& conv, const Name& input) {
    const Tail& tail = layer.tail;
    const Extent& out = output_extent(layer);
    const Shape shape{out.channels, layer.input.channels() / conv.groups, conv.y.kernel,
                      conv.x.kernel};
    const Frame window = frame(layer, conv.y, conv.x);
    if (conv.groups == 1 && covers_input(layer, conv.y, conv.x)) {
      const Name matrix = lent(conv.weights, {out.channels, element_count(shape) / out.channels});
      const Name y = op("Gemm", {reshape(input, {out.images, -1}), matrix}, {{"transB", 1}});
      return affine(reshape(y, {out.images, out.channels, 1, 1}), tail.gain, tail.shift);
    }
    // ONNX Runtime copies an initializer twice on the way to its blocked layout, which only pays
    // on large maps.
    const bool heavy = element_count(shape) > out.size();
    std::vector<Name> inputs{crop(input, layer, window),
                             heavy ? lent(conv.weights, shape) : initializer(conv.weights, shape)};
    const bool biased = tail.gain.empty() && !tail.shift.empty();
    if (biased) inputs.push_back(constant(tail.shift, {out.channels}));
    std::vector<Attribute> attributes = window_attributes(conv.y, conv.x, window.pads);
    attributes.push_back({"group", conv.groups});
    const Name y = op("Conv", inputs, attributes);
    return biased ? y : affine(y, tail.gain, tail.shift);
  }

  Name apply(const Layer& layer, const Map& /*map*/, const Name& input) {
    return affine(input, layer.tail.gain, layer.tail.shift);
  }

  Name apply(const Layer& layer, const Pool& pool, const Name& input) {
    const Name y = pool.maximum ? max_pool(input, layer, pool) : window_sum(layer, pool, input);
    return affine(divide_by_place(y, pool), layer.tail.gain, layer.tail.shift);
  }

  Name apply(const Layer& layer, const Resample& taps, const Name& input) {
    return affine(resample(input, DType::kFloat32, layer, taps), layer.tail.gain, layer.tail.shift);
  }

  Name initializer(const std::vector<float>& weights, const Shape& shape) {
    const Name name = external(shape);
    model_.initializers[name] = {DType::kFloat32, shape, std::as_bytes(std::span(weights))};
    return name;
  }

  /// Weights that are read where they lie.
  Name lent(const std::vector<float>& weights, const Shape& shape) {
    const Name name = extra_input(shape);
    model_.weights[name] = {DType::kFloat32, shape, std::as_bytes(std::span(weights))};
    return name;
  }

  Name window_sum(const Layer& layer, const Pool& pool, const Name& input) {
    if (covers_input(layer, pool.y, pool.x)) {
      const auto taps = static_cast<float>(pool.y.kernel * pool.x.kernel);
      return op("Mul", {op("GlobalAveragePool", {input}), scalar(taps)});
    }
    const Shape shape{layer.input.channels(), 1, pool.y.kernel, pool.x.kernel};
    const Frame window = frame(layer, pool.y, pool.x);
    std::vector<Attribute> attributes = window_attributes(pool.y, pool.x, window.pads);
    attributes.push_back({"group", shape[0]});
    const Name ones = constant(std::vector(element_count(shape), 1.0F), shape);
    return op("Conv", {crop(input, layer, window), ones}, attributes);
  }

  /// Whether there is one window, which is the whole input.
  bool covers_input(const Layer& layer, Window y, Window x) const {
    const auto covers = [](Window window, int64_t inputs, int64_t outputs) {
      return window.kernel == inputs && footprint({0, outputs}, window) == Range{0, inputs};
    };
    return covers(y, layer.input.rows, output_extent(layer).rows) &&
           covers(x, layer.input.cols, output_extent(layer).cols);
  }

  Name affine(const Name& v, const std::vector<float>& gain, const std::vector<float>& shift) {
    return by_channel("Add", by_channel("Mul", v, gain), shift);
  }

  Name probe(const Name& v, ValueId id, bool argument = false) {
    model_.probes.push_back({tap(v), &graph(), id, argument});
    return v;
  }

  FloatModel& model_;
};

}  // namespace

FloatModel float_model(const Network& network) {
  FloatModel model;
  model.bytes = FloatWriter(network, model).write();
  return model;
}

}  // namespace cimc::inline frontend
