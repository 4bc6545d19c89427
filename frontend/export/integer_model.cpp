// Writes the quantized network in standard ONNX operators, step for step as support/arithmetic.h
// defines it. Each value is a tensor of codes: uint8, or float32 where a code has 16 bits.

#include "frontend/export/integer_model.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "frontend/export/graph_writer.h"
#include "frontend/quantize/channels.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace cimc::inline frontend {
namespace {

/// ONNX Runtime's uint8-by-int8 kernels saturate on x86 without VNNI, so weights go out as uint8.
constexpr uint8_t kWeightZero = 128;

class IntegerWriter final : public GraphWriter<Network> {
 public:
  IntegerWriter(const Network& network, int64_t band_elements, Tensors* weight_inputs)
      : GraphWriter(network, band_elements), weight_inputs_(weight_inputs) {}

 private:
  Name write_input(const Port& port, const Name& planes) override {
    return encode(planes, port.edge.tensor.type, port.edge.quantization);
  }

  Name write_constant(const Value& constant) override {
    return planes_of(constant.codes, constant.extent);
  }

  Name write_output(const Port& port, const Name& planes) override {
    return decode(planes, port.edge.tensor.type, port.edge.quantization);
  }

  Name write_layer(const Layer& layer) override {
    const Name sums = std::visit([&](const auto& op) { return sum(layer, op); }, layer.op);
    Name v = cast(by_channel("Add", sums, layer.epilogue.bias), DType::kFloat32);
    if (const auto* pool = std::get_if<Pool>(&layer.op)) v = divide_by_place(v, region(), *pool);
    return finish_layer(layer, v);
  }

  Name sum(const Layer& layer, const Conv& conv) {
    Name& weights = weights_[&conv];
    if (weights.empty()) weights = write_weights(conv);
    return convolve(layer, conv.y, conv.x, conv.groups, weights);
  }

  Name write_weights(const Conv& conv) {
    Tensor codes{DType::kUint8, weights_shape(conv), std::vector<std::byte>(conv.codes.size())};
    std::ranges::transform(conv.codes, codes.bytes.begin(),
                           [](int8_t code) { return static_cast<std::byte>(code + kWeightZero); });
    if (weight_inputs_ == nullptr)
      return ModelWriter::constant(codes.type, codes.shape, codes.bytes);
    const Name name = extra_input(codes.shape, codes.type);
    (*weight_inputs_)[name] = std::move(codes);
    return name;
  }

  Name sum(const Layer& layer, const Map& /*map*/) { return centered_input(layer); }

  Name sum(const Layer& layer, const Pool& pool) {
    if (pool.maximum) {
      const Name floats = cast(centered_input(layer), DType::kFloat32);
      return cast(max_pool(floats, region(), pool), DType::kInt32);
    }
    const int64_t channels = layer.input.channels();
    const Name ones = op("Expand", {scalar<uint8_t>(kWeightZero + 1),
                                    ints({channels, 1, pool.y.kernel, pool.x.kernel})});
    return convolve(layer, pool.y, pool.x, channels, ones);
  }

  Name sum(const Layer& layer, const Resample& taps) {
    return resample(centered_input(layer), DType::kInt32, region(), taps);
  }

  Name centered_input(const Layer& layer) {
    const Name codes = cast(read_input(layer), DType::kInt32);
    return by_channel("Sub", codes, channel_zeros(graph(), layer.input));
  }

  Name convolve(const Layer& layer, Window y, Window x, int64_t groups, const Name& weights) {
    const auto conv_integer = [&](const Name& codes, int32_t zero, const Shape& pads) {
      std::vector<Attribute> attributes = window_attributes(y, x, pads);
      attributes.push_back({"group", groups});
      return op("ConvInteger",
                {codes, weights, scalar(static_cast<uint8_t>(zero)), scalar(kWeightZero)},
                attributes);
    };
    const Frame window = frame(region(), y, x);
    const std::vector<int32_t> zeros = channel_zeros(graph(), layer.input);
    if (is_uniform(zeros)) {
      return conv_integer(crop(read_input(layer), region(), window), zeros[0], window.pads);
    }
    // ConvInteger takes one zero point. So pad each channel with its own, and then take away what
    // one window full of zero points sums to.
    const auto sums_of = [&](const Name& centered) {
      return conv_integer(cast(by_channel("Add", centered, zeros), DType::kUint8), 0, Shape(4));
    };
    const Name padded = pad(crop(centered_input(layer), region(), window), window, scalar(0));
    const Name blank = op("Expand", {scalar(0), ints({1, std::ssize(zeros), y.span(), x.span()})});
    return op("Sub", {sums_of(padded), sums_of(blank)});
  }

  Name finish_layer(const Layer& layer, Name v) {
    const Epilogue& epilogue = layer.epilogue;
    v = by_channel("Add", by_channel("Mul", v, epilogue.scale), epilogue.shift);
    if (epilogue.combine != Combine::kNone) v = combine(epilogue.combine, v, second_operand(layer));
    if (!epilogue.slope.empty()) {
      const Name negative = by_channel("Mul", op("Min", {v, scalar(0.0F)}), epilogue.slope);
      v = op("Add", {op("Max", {v, scalar(0.0F)}), negative});
    }
    v = by_channel("Min", by_channel("Max", v, epilogue.low), epilogue.high);
    if (!epilogue.table.empty()) {
      const int64_t size = std::ssize(epilogue.table);
      const Name index = cast(round_into(v, epilogue.table_zero, size), DType::kInt32);
      v = op("Gather", {constant(epilogue.table, {size}), index});
    }
    v = by_channel("Mul", v, epilogue.table_scale);
    return epilogue.bytes == 1 ? to_codes(v, epilogue.zero) : round_into(v, epilogue.zero, 1 << 16);
  }

  Name second_operand(const Layer& layer) {
    const Epilogue& epilogue = layer.epilogue;
    const std::vector<float> zeros(epilogue.operand_zero.begin(), epilogue.operand_zero.end());
    const Name r = by_channel("Sub", cast(read_operand(layer), DType::kFloat32), zeros);
    return by_channel("Add", by_channel("Mul", r, epilogue.operand_scale), epilogue.operand_shift);
  }

  /// clamp(round(v) + zero, 0, size - 1), as a float.
  Name round_into(const Name& v, int32_t zero, int64_t size) {
    const Name shifted = op("Add", {op("Round", {v}), scalar(static_cast<float>(zero))});
    return clamp(shifted, 0, static_cast<float>(size - 1));
  }

  Tensors* weight_inputs_;
  std::map<const Conv*, Name> weights_;  // All bands share them.
};

}  // namespace

std::string integer_model(const Network& network, int64_t band_elements, Tensors* weights) {
  return IntegerWriter(network, band_elements, weights).write();
}

std::string export_onnx(const Network& network) {
  if (network.timing_only) {
    throw Error(network.name, "a program for timing only has no numbers to export",
                "compile with --calib in place of --timing-only");
  }
  return integer_model(network, std::numeric_limits<int32_t>::max());
}

}  // namespace cimc::inline frontend
