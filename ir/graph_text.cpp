#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "ir/graph.h"
#include "support/overloaded.h"

namespace cimc::inline ir {
namespace {

std::string describe(const TensorInfo& tensor) {
  return fmt::format("{:?} {}{}", tensor.name, support::to_string(tensor.type),
                     support::to_string(tensor.shape));
}

std::string describe(const Window& y, const Window& x) {
  std::string text = fmt::format("{}x{}", y.kernel, x.kernel);
  if (y.stride * x.stride > 1) text += fmt::format(" stride {}x{}", y.stride, x.stride);
  if (y.dilation * x.dilation > 1) text += fmt::format(" dilation {}x{}", y.dilation, x.dilation);
  if (y.pad_before + x.pad_before > 0)
    text += fmt::format(" pad {},{}", y.pad_before, x.pad_before);
  return text;
}

std::string describe(const Op& op) {
  return std::visit(
      Overloaded{
          [](const Conv& conv) {
            return fmt::format("conv {}{}", describe(conv.y, conv.x),
                               conv.groups > 1 ? fmt::format(" groups {}", conv.groups) : "");
          },
          [](const Map&) { return std::string("map"); },
          [](const Pool& pool) {
            return fmt::format("{} {}", pool.maximum ? "max" : "sum", describe(pool.y, pool.x));
          },
          [](const Resample& r) {
            return fmt::format("resample {}x{}{}", r.y.taps, r.x.taps,
                               r.phases > 1 ? fmt::format(" phases {}", r.phases) : "");
          }},
      op);
}

std::string describe(const Graph& graph, const Operand& operand) {
  std::vector<std::string> parts;
  for (const Part& part : operand.parts) {
    std::string& text = parts.emplace_back(fmt::format("%{}", part.value));
    if (part.step == 0) {
      text += fmt::format("[{}]*{}", part.first, part.count);
    } else if (part.count != graph.values[part.value].extent.channels) {
      text += fmt::format("[{}:{}{}]", part.first, part.first + (part.count - 1) * part.step + 1,
                          part.step > 1 ? fmt::format(":{}", part.step) : "");
    }
  }
  return fmt::format("({})", fmt::join(parts, " "));
}

std::string describe(const Graph& graph, const Layer& layer) {
  constexpr std::string_view kCombines[] = {"", "add", "mul", "div", "min", "max"};
  const Tail& tail = layer.tail;
  std::string text = fmt::format("{} {}", describe(layer.op), describe(graph, layer.input));
  if (tail.combine != Combine::kNone) {
    text += fmt::format(" {} {}", kCombines[std::to_underlying(tail.combine)],
                        describe(graph, layer.operand));
  }
  if (!tail.slope.empty()) text += " slope";
  if (std::isfinite(tail.low) || std::isfinite(tail.high)) {
    text += fmt::format(" clamp {:g}..{:g}", tail.low, tail.high);
  }
  return tail.function.empty() ? text : text + " table";
}

std::string describe(const Graph& graph, ValueId id) {
  const Value& value = graph.values[id];
  const Extent& e = value.extent;
  std::string text =
      fmt::format("%{}: {}{}x{}x{}", id, e.images > 1 ? fmt::format("{} of ", e.images) : "",
                  e.rows, e.cols, e.channels);
  if (value.quantization.scale.empty()) return text;
  const auto [least, most] = std::ranges::minmax(value.quantization.scale);
  return fmt::format("{} u{} scale {:.3g}{} zero {}", text, 8 * value.bytes, least,
                     least < most ? fmt::format("..{:.3g}", most) : "", value.quantization.zero);
}

std::string describe(const Graph& graph) {
  std::string text = "accelerator\n";
  for (const Port& port : graph.inputs) {
    text +=
        fmt::format("  {} = input {}\n", describe(graph, port.value), describe(port.edge.tensor));
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Value& value = graph.values[id];
    if (value.constant.empty()) continue;
    text += fmt::format("  {} = constant {:?}\n", describe(graph, id), value.name);
  }
  for (const Layer& layer : graph.layers) {
    text += fmt::format("  {} = {}  # {} {:?}\n", describe(graph, layer.output),
                        describe(graph, layer), layer.kind, layer.name);
  }
  for (const Port& port : graph.outputs) {
    text += fmt::format("  output {} = %{}\n", describe(port.edge.tensor), port.value);
  }
  return text;
}

std::string describe(const HostStep& step) {
  std::string text = "host\n";
  for (const HostOp& op : step.ops)
    text += fmt::format("  {} {:?}: {}\n", op.op, op.node, op.reason);
  return text;
}

}  // namespace

std::string to_string(const Network& network) {
  std::string text =
      fmt::format("network {:?}, with maps as rows x columns x channels\n", network.name);
  for (const TensorInfo& input : network.inputs) text += fmt::format("input {}\n", describe(input));
  for (const auto& step : network.steps) {
    text += std::visit([](const auto& kind) { return describe(kind); }, step);
  }
  for (const TensorInfo& output : network.outputs)
    text += fmt::format("output {}\n", describe(output));
  return text;
}

}  // namespace cimc::inline ir
