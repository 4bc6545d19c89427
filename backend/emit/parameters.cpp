#include "backend/emit/parameters.h"

#include "backend/mapping/splitting.h"
#include "support/overloaded.h"

namespace cimc::inline backend {

LayerParameters layer_parameters(const Graph& graph, const Layer& layer, const Target& target) {
  LayerParameters parameters{.epilogue = layer.epilogue};
  for (const Part& part : layer.input.parts) {
    const Quantization& quantization = graph.values[part.value].quantization;
    for (int64_t i = 0; i < part.count; ++i) {
      const int32_t zero = quantization.zero_of(part.first + i * part.step);
      parameters.input_zero.push_back(static_cast<uint8_t>(zero));
    }
  }
  std::visit(Overloaded{[&](const Conv&) {
                          for (int32_t& bias : parameters.epilogue.bias) {
                            bias = split_bias(bias, target.array.bias_rows).remainder;
                          }
                        },
                        [&](const auto& reduction) { parameters.reduction = reduction; }},
             layer.op);
  return parameters;
}

}  // namespace cimc::inline backend
