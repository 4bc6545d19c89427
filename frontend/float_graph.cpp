#include "frontend/float_graph.h"

#include <cmath>

#include "ir/printer.h"
#include "ir/verifier.h"
#include "support/overloaded.h"

namespace cimc::inline frontend {
namespace {

struct Rules : GraphChecks {
  void check(const FloatValue& value) const {
    check_quantization(value.given, value.extent.channels);
    require_size(value.constant, value.extent.size(), "its elements do not fill it");
  }

  void check(const Port& port, const FloatValue& value) const {
    check_edge(port.edge, value.given, 1);
  }

  void check(const FloatLayer& layer, const FloatGraph& graph) const {
    const Extent& out = graph.values[layer.output].extent;
    if (const auto* conv = std::get_if<FloatConv>(&layer.op)) {
      check_weights(*conv, conv->weights, layer.input, out);
      require_size(conv->weight_scale, out.channels, "its weight scales have the wrong size");
    }
    const FloatEpilogue& e = layer.epilogue;
    for (const auto* terms : {&e.gain, &e.shift, &e.operand_gain, &e.operand_shift, &e.slope}) {
      require_size(*terms, out.channels, "its epilogue does not match its channels");
    }
    require(e.low <= e.high, "its clamp is empty");
  }
};

std::string describe(const FloatEpilogue& e) {
  std::string text = e.slope.empty() ? "" : " slope";
  if (std::isfinite(e.low) || std::isfinite(e.high)) {
    text += fmt::format(" clamp {:g}..{:g}", e.low, e.high);
  }
  return e.function.empty() ? text : text + " table";
}

}  // namespace

std::string to_string(const FloatNetwork& network) {
  const Overloaded details{
      [](const FloatValue& value) { return printer::describe(value.given, 1); },
      [](const FloatLayer& layer) { return describe(layer.epilogue); }};
  return printer::describe_network(network, details);
}

void verify(const FloatNetwork& network, std::string_view after_pass) {
  verify_network<Rules>(network, after_pass);
}

}  // namespace cimc::inline frontend
