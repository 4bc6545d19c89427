#pragma once

// Small hand-built networks, and ways to run them, for the quantizer's tests.

#include <cmath>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "frontend/export/integer_model.h"
#include "frontend/export/model_writer.h"
#include "frontend/quantize/prepare.h"
#include "frontend/quantize/quantize.h"
#include "support/data/samples.h"
#include "support/onnx/session.h"

namespace cimc::quantize_test {

inline constexpr int64_t kOpset = 17;

/// A serialized model of one unary operator.
inline std::string unary_model(std::string_view op,
                               const TensorInfo& x = {.name = "x", .shape = {-1}},
                               const TensorInfo& y = {.name = "y", .shape = {-1}}) {
  ModelWriter writer("unary", kOpset, {&x, 1}, {&y, 1});
  return writer.finish({{y.name, writer.op(op, {x.name})}});
}

/// A sample, and what the float model gave for it.
struct Reference {
  Tensors inputs, outputs;
};

/// A network of one graph, whose tensors are channels-last.
class Net {
 public:
  FloatNetwork network{.name = "net", .opset = kOpset, .steps = {FloatGraph{}}};
  Calibration calibration;
  Network quantized;

  FloatGraph& graph() { return std::get<FloatGraph>(network.steps[0]); }
  FloatValue& value(ValueId id) { return graph().values[id]; }
  FloatLayer& maker(ValueId id) {
    return *std::ranges::find(graph().layers, id, &FloatLayer::output);
  }

  std::vector<float> random(int64_t count, float low = -1, float high = 1) {
    std::vector<float> numbers(count);
    for (float& x : numbers) x = std::uniform_real_distribution(low, high)(random_);
    return numbers;
  }

  ValueId add_value(Extent extent) {
    graph().values.push_back(
        {.name = "v" + std::to_string(graph().values.size()), .extent = extent});
    return static_cast<ValueId>(graph().values.size() - 1);
  }

  ValueId input(Extent extent, DType type = DType::kFloat32) {
    const ValueId id = add_value(extent);
    graph().inputs.push_back(port(id, "x", type));
    network.inputs.push_back(graph().inputs.back().edge.tensor);
    return id;
  }

  void output(ValueId id, DType type = DType::kFloat32) {
    graph().outputs.push_back(port(id, "y", type));
    network.outputs.push_back(graph().outputs.back().edge.tensor);
  }

  Operand concat(const std::vector<ValueId>& ids) {
    Operand operand{.rows = value(ids[0]).extent.rows, .cols = value(ids[0]).extent.cols};
    for (const ValueId id : ids) operand.parts.push_back({id, 0, value(id).extent.channels});
    return operand;
  }

  ValueId layer(FloatOp op, const std::vector<ValueId>& inputs, Extent extent,
                FloatEpilogue epilogue = {}) {
    const ValueId id = add_value(extent);
    graph().layers.push_back({.name = value(id).name,
                              .op = std::move(op),
                              .input = concat(inputs),
                              .output = id,
                              .epilogue = std::move(epilogue)});
    return id;
  }

  /// A random Conv that keeps the size of its input.
  ValueId conv(const std::vector<ValueId>& inputs, int64_t channels, FloatEpilogue epilogue = {},
               int64_t kernel = 1, int64_t groups = 1) {
    const Window window{.kernel = kernel, .pad_before = kernel / 2};
    const int64_t length = concat(inputs).channels() / groups * kernel * kernel;
    const float size = std::sqrt(3.0F / static_cast<float>(length));
    Extent extent = value(inputs[0]).extent;
    extent.channels = channels;
    return layer(FloatConv{window, window, groups, random(channels * length, -size, size)}, inputs,
                 extent, std::move(epilogue));
  }

  std::vector<float>& weights(ValueId id) { return std::get<FloatConv>(maker(id).op).weights; }

  /// These are for the quantized network.
  const Graph& result() const { return graphs_of(quantized).front(); }
  const Quantization& quantization(ValueId id) const { return result().values[id].quantization; }
  const Layer& layer_of(ValueId id) const {
    return *std::ranges::find(result().layers, id, &Layer::output);
  }
  const Epilogue& epilogue(ValueId id) const { return layer_of(id).epilogue; }
  const std::vector<int8_t>& codes(ValueId id) const {
    return std::get<Conv>(layer_of(id).op).codes;
  }

  /// Each element is `shape` of a number between -1 and 1.
  std::vector<Tensors> samples(int count,
                               const std::function<float(float)>& shape = std::identity{}) {
    std::vector<Tensors> result;
    for (int i = 0; i < count; ++i) {
      Tensor x = Tensor::zeros(DType::kFloat32, network.inputs[0].shape);
      std::ranges::transform(random(element_count(x.shape)), x.as<float>().begin(), shape);
      result.push_back({{"x", cast(std::move(x), network.inputs[0].type)}});
    }
    return result;
  }

  Reference calibrate(const std::vector<Tensors>& data) {
    network = prepare(std::move(network));
    Calibrator calibrator(network);
    SampleList list(data);
    Reference first{data.at(0)};
    calibrator.add(list, [&](int64_t index, Tensors outputs) {
      if (index == 0) first.outputs = std::move(outputs);
    });
    calibration = calibrator.result();
    quantized = quantize(network, &calibration);
    return first;
  }
  void quantize_without_data() {
    network = prepare(std::move(network));
    quantized = quantize(network, nullptr);
  }
  Reference calibrate() { return calibrate(samples(16)); }

  /// The exported model's output.
  std::vector<float> run(const Tensors& inputs) {
    return floats(Session(export_onnx(quantized), {}).run(inputs).at(network.outputs[0].name));
  }

  /// Calibrates, and gives the exported model's signal-to-noise ratio against the float one.
  double decibels() {
    const Reference reference = calibrate();
    return decibels(floats(reference.outputs.at(network.outputs[0].name)), run(reference.inputs));
  }

  static double decibels(const std::vector<float>& want, const std::vector<float>& got) {
    double signal = 0;
    double noise = 0;
    for (size_t i = 0; i < want.size(); ++i) {
      signal += std::pow(want[i], 2);
      noise += std::pow(want[i] - got.at(i), 2);
    }
    return 10 * std::log10(signal / noise);
  }

  static std::vector<float> floats(const Tensor& tensor) {
    const Tensor converted = cast(tensor, DType::kFloat32);
    return {converted.as<float>().begin(), converted.as<float>().end()};
  }

 private:
  Port port(ValueId id, const std::string& name, DType type) {
    const Extent extent = value(id).extent;
    const Shape shape{extent.images, extent.rows, extent.cols, extent.channels};
    return {id, {{name, type, shape}, shape, {0, 1, 2, 3}, extent}};
  }

  std::mt19937 random_{1};
};

}  // namespace cimc::quantize_test
