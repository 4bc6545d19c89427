#include "ir/graph.h"

#include "ir/printer.h"
#include "ir/verifier.h"
#include "support/overloaded.h"

namespace cimc::inline ir {
namespace {

struct Rules : GraphChecks {
  void check(const Value& value) const {
    require(!value.quantization.scale.empty(), "it has no scales");
    check_quantization(value.quantization, value.extent.channels);
    require_size(value.codes, value.extent.size(), "its elements do not fill it");
  }

  void check(const Port& port, const Value& value) const {
    check_edge(port.edge, value.quantization, value.bytes);
  }

  void check(const Layer& layer, const Graph& graph) const {
    const Value& output = graph.values[layer.output];
    if (const auto* conv = std::get_if<Conv>(&layer.op)) {
      check_weights(*conv, conv->codes, layer.input, output.extent);
    }
    for (const Operand* operand : {&layer.input, &layer.operand}) {
      for (const Part& part : operand->parts) {
        require(graph.values[part.value].bytes == 1, "it reads 16-bit codes");
      }
    }
    const Epilogue& e = layer.epilogue;
    const auto check_terms = [&](const auto&... terms) {
      (require_size(terms, output.extent.channels, "its epilogue does not match its channels"),
       ...);
    };
    check_terms(e.bias, e.scale, e.shift, e.operand_zero, e.operand_scale, e.operand_shift, e.slope,
                e.low, e.high, e.table_scale);
    require(e.low.empty() == e.high.empty(), "it has half a clamp");
    require(e.bytes == output.bytes && e.zero == output.quantization.zero,
            "its epilogue makes other codes than its output holds");
  }
};

}  // namespace

std::string to_string(const Network& network) {
  const Overloaded details{
      [](const Value& value) { return printer::describe(value.quantization, value.bytes); },
      [](const Layer& layer) {
        const Epilogue& e = layer.epilogue;
        return fmt::format("{}{}{}", e.slope.empty() ? "" : " slope", e.low.empty() ? "" : " clamp",
                           e.table.empty() ? "" : " table");
      }};
  return printer::describe_network(network, details);
}

void verify(const Network& network, std::string_view after_pass) {
  verify_network<Rules>(network, after_pass);
}

}  // namespace cimc::inline ir
