// Layers are spelled the way that ONNX Runtime fuses best, since running this model is most of a
// compile's time.

#include "frontend/export/float_model.h"

#include "frontend/export/graph_writer.h"

namespace cimc::inline frontend {
namespace {

class FloatWriter : public GraphWriter<FloatNetwork> {
 public:
  FloatWriter(const FloatNetwork& network, int64_t band_elements, FloatModel& model)
      : GraphWriter(network, band_elements), model_(model) {}

 protected:
  Name write_input(const Port& port, const Name& planes) override {
    const Quantization& given = value(port.value).given;
    if (given.scale.empty()) return cast(planes, DType::kFloat32);
    return decode(encode(planes, port.edge.tensor.type, given), DType::kFloat32, given);
  }

  Name write_constant(const FloatValue& constant) override {
    return planes_of(constant.constant, constant.extent);
  }

  Name write_output(const Port& port, const Name& planes) override {
    const DType type = port.edge.tensor.type;
    if (type != DType::kUint8 && type != DType::kInt8) return cast(planes, type);
    const Quantization& given = value(port.value).given;
    return decode(encode(planes, DType::kFloat32, given), type, given);
  }

  /// The layer up to its function.
  Name write_argument(const FloatLayer& layer, const Filter& filter = {}) {
    const FloatEpilogue& epilogue = layer.epilogue;
    const Name input = read_input(layer, filter);
    Name v = std::visit([&](const auto& op) { return apply(layer, op, input); }, layer.op);
    if (epilogue.combine != Combine::kNone) {
      const Name r =
          affine(read_operand(layer, filter), epilogue.operand_gain, epilogue.operand_shift);
      v = combine(epilogue.combine, v, r);
    }
    return clamp(by_channel("PRelu", v, epilogue.slope), epilogue.low, epilogue.high);
  }

  Name write_result(const FloatLayer& layer, Name v) {
    if (!layer.epilogue.function.empty())
      v = inline_model(layer.epilogue.function, {{"x", v}}).at("y");
    // A model's own scales clip too, often in place of a Relu.
    const Quantization& given = value(layer.output).given;
    if (given.scale.empty()) return v;
    return decode(encode(v, DType::kFloat32, given), DType::kFloat32, given);
  }

  void probe_input(const Name& v, ValueId id) {
    const Extent& extent = value(id).extent;
    model_.probes.push_back({tap(v), {step(), id}, false, extent, {0, extent.rows}});
  }

  void probe_layer(const Name& v, ValueId id, bool argument = false) {
    const Range rows = own_rows().shifted(-region().output_top);
    if (rows.empty()) return;
    model_.probes.push_back({tap(v), {step(), id}, argument, region().output, rows});
  }

  /// ONNX Runtime copies an initializer twice on the way to its blocked layout, which only pays on
  /// large maps and many samples.
  virtual bool packs_weights(const FloatLayer& layer, const FloatConv& conv) const {
    return std::ssize(conv.weights) <= value(layer.output).extent.size();
  }

 private:
  // Each of these includes the epilogue's gain and shift.

  Name apply(const FloatLayer& layer, const FloatConv& conv, const Name& input) {
    const FloatEpilogue& epilogue = layer.epilogue;
    const Extent& out = region().output;
    const Shape shape = weights_shape(conv);
    const Frame window = frame(region(), conv.y, conv.x);
    if (conv.groups == 1 && covers_input(layer, conv.y, conv.x)) {
      const Name matrix = weights(conv, {out.channels, element_count(shape) / out.channels}, false);
      const Name y = op("Gemm", {reshape(input, {out.images, -1}), matrix}, {{"transB", 1}});
      return affine(reshape(y, {out.images, out.channels, 1, 1}), epilogue.gain, epilogue.shift);
    }
    std::vector<Name> inputs{crop(input, region(), window),
                             weights(conv, shape, packs_weights(layer, conv))};
    const bool biased = epilogue.gain.empty() && !epilogue.shift.empty();
    if (biased) inputs.push_back(constant(epilogue.shift, {out.channels}));
    std::vector<Attribute> attributes = window_attributes(conv.y, conv.x, window.pads);
    attributes.push_back({"group", conv.groups});
    const Name y = op("Conv", inputs, attributes);
    return biased ? y : affine(y, epilogue.gain, epilogue.shift);
  }

  Name apply(const FloatLayer& layer, const Map& /*map*/, const Name& input) {
    return affine(input, layer.epilogue.gain, layer.epilogue.shift);
  }

  Name apply(const FloatLayer& layer, const Pool& pool, const Name& input) {
    const Name y = pool.maximum ? max_pool(input, region(), pool) : window_sum(layer, pool, input);
    return affine(divide_by_place(y, region(), pool), layer.epilogue.gain, layer.epilogue.shift);
  }

  Name apply(const FloatLayer& layer, const Resample& taps, const Name& input) {
    return affine(resample(input, DType::kFloat32, region(), taps), layer.epilogue.gain,
                  layer.epilogue.shift);
  }

  /// Weights that are not packed are read where they lie.
  Name weights(const FloatConv& conv, const Shape& shape, bool packed) {
    Name& name = weights_[&conv];
    if (!name.empty()) return name;
    name = packed ? external(shape) : extra_input(shape);
    (packed ? model_.initializers : model_.weights)[name] = {
        DType::kFloat32, shape, std::as_bytes(std::span(conv.weights))};
    return name;
  }

  Name window_sum(const FloatLayer& layer, const Pool& pool, const Name& input) {
    if (covers_input(layer, pool.y, pool.x)) {
      const auto taps = static_cast<float>(pool.y.kernel * pool.x.kernel);
      return op("Mul", {op("GlobalAveragePool", {input}), scalar(taps)});
    }
    const Shape shape{layer.input.channels(), 1, pool.y.kernel, pool.x.kernel};
    const Frame window = frame(region(), pool.y, pool.x);
    std::vector<Attribute> attributes = window_attributes(pool.y, pool.x, window.pads);
    attributes.push_back({"group", shape[0]});
    const Name ones = constant(std::vector(element_count(shape), 1.0F), shape);
    return op("Conv", {crop(input, region(), window), ones}, attributes);
  }

  /// Whether there is one window, which is the whole input.
  bool covers_input(const FloatLayer& layer, Window y, Window x) const {
    const auto covers = [](Window window, int64_t inputs, int64_t outputs) {
      return window.kernel == inputs && footprint({0, outputs}, window) == Range{0, inputs};
    };
    const Extent& out = value(layer.output).extent;
    return covers(y, layer.input.rows, out.rows) && covers(x, layer.input.cols, out.cols);
  }

  Name affine(const Name& v, const std::vector<float>& gain, const std::vector<float>& shift) {
    return by_channel("Add", by_channel("Mul", v, gain), shift);
  }

  FloatModel& model_;
  std::map<const FloatConv*, Name> weights_;  // All bands share them.
};

class ValueProber final : public FloatWriter {
 public:
  using FloatWriter::FloatWriter;

 private:
  Name write_input(const Port& port, const Name& planes) override {
    const Name v = FloatWriter::write_input(port, planes);
    probe_input(v, port.value);
    return v;
  }

  Name write_layer(const FloatLayer& layer) override {
    const Name argument = write_argument(layer);
    if (!layer.epilogue.function.empty()) probe_layer(argument, layer.output, true);
    const Name v = write_result(layer, argument);
    probe_layer(v, layer.output);
    return v;
  }
};

/// Writes readers twice: on exact values, and on rounded ones. Only the first result goes on.
class RoundingProber final : public FloatWriter {
 public:
  RoundingProber(const FloatNetwork& network, const Network& quantized,
                 const std::set<ValueRef>& layers, FloatModel& model)
      : FloatWriter(network, kBandElements, model), quantized_(quantized), layers_(layers) {}

 private:
  Name write_input(const Port& port, const Name& planes) override {
    const Name exact = FloatWriter::write_input(port, planes);
    if (const auto link = rounded_.find(port.edge.tensor.name); link != rounded_.end()) {
      const Name rounded = FloatWriter::write_input(port, to_planes(link->second, port.edge));
      probe_input(op("Sub", {rounded, exact}), port.value);
    }
    return exact;
  }

  Name write_layer(const FloatLayer& layer) override {
    const Name exact = write_result(layer, write_argument(layer));
    if (layers_.contains({step(), layer.output})) {
      const auto filter = [&](ValueId id, const Name& v) { return round(id, v); };
      probe_layer(op("Sub", {write_result(layer, write_argument(layer, filter)), exact}),
                  layer.output);
    }
    return exact;
  }

  Name write_output(const Port& port, const Name& planes) override {
    rounded_[port.edge.tensor.name] =
        from_planes(FloatWriter::write_output(port, round(port.value, planes)), port.edge);
    return FloatWriter::write_output(port, planes);
  }

  Links write_host_step(const HostStep& host, const Links& links) override {
    Links inputs = rounded_;
    inputs.insert(links.begin(), links.end());
    rounded_.merge(inline_model(host.model, inputs));
    return FloatWriter::write_host_step(host, links);
  }

  Links output_links(const Links& exact) override {
    rounded_.insert(exact.begin(), exact.end());
    return rounded_;
  }

  bool packs_weights(const FloatLayer& /*layer*/, const FloatConv& /*conv*/) const override {
    return false;
  }

  /// It does not saturate: clipping is the margins' business.
  Name round(ValueId id, const Name& v) {
    if (value(id).has_given_scales()) return v;
    const auto& [scale, zero, origin] = graph_at(quantized_, step()).values[id].quantization;
    const Name codes = op("Round", {by_channel("Add", by_channel("Div", v, scale), origin)});
    return by_channel("Mul", by_channel("Sub", codes, origin), scale);
  }

  const Network& quantized_;
  const std::set<ValueRef>& layers_;
  Links rounded_;
};

}  // namespace

FloatModel float_model(const FloatNetwork& network, int64_t band_elements) {
  FloatModel model;
  model.bytes = ValueProber(network, band_elements, model).write();
  return model;
}

FloatModel rounding_model(const FloatNetwork& network, const Network& quantized,
                          const std::set<ValueRef>& layers) {
  FloatModel model;
  model.bytes = RoundingProber(network, quantized, layers, model).write();
  return model;
}

}  // namespace cimc::inline frontend
