#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "ir/graph.h"
#include "support/error.h"

namespace cimc::inline ir {
namespace {

class GraphVerifier {
 public:
  GraphVerifier(const Graph& graph, bool timing_only, std::string_view after_pass)
      : graph_(graph),
        timing_only_(timing_only),
        after_pass_(after_pass),
        defined_(graph.values.size()),
        needed_(graph.values.size()) {}

  void run() {
    for (const auto [id, value] : std::views::enumerate(graph_.values)) {
      check(value);
      defined_[id] = !value.constant.empty() || !value.codes.empty();
    }
    for (const Port& port : graph_.inputs) {
      check(port);
      define(port.value);
    }
    const std::vector<bool> without_layer = defined_;
    for (const Layer& layer : graph_.layers) check(layer);
    for (const Port& port : graph_.outputs) {
      check(port);
      require(defined_[port.value] && !without_layer[port.value], "no layer makes it");
      needed_[port.value] = true;
    }
    for (const Layer& layer : std::views::reverse(graph_.layers)) {
      subject_ = layer.name;
      require(needed_[layer.output], "it reaches no output");
      for (const Part& part : layer.input.parts) needed_[part.value] = true;
      for (const Part& part : layer.operand.parts) needed_[part.value] = true;
    }
  }

 private:
  void require(bool holds, std::string_view breach) const {
    if (!holds) internal_error(fmt::format("after {}, '{}': {}", after_pass_, subject_, breach));
  }

  const Value& value(ValueId id) const {
    require(id >= 0 && id < std::ssize(graph_.values), "it names no value");
    return graph_.values[id];
  }

  void define(ValueId id) {
    require(!defined_[id], "its value is defined twice");
    defined_[id] = true;
  }

  void require_size(const auto& items, int64_t size, std::string_view breach) const {
    require(items.empty() || std::ssize(items) == size, breach);
  }

  void check(const Value& value) {
    subject_ = value.name;
    const Extent& e = value.extent;
    require(std::min({e.images, e.rows, e.cols, e.channels}) > 0, "it is empty");
    require(value.constant.empty() || e.images == 1, "a constant has several images");
    require_size(value.constant, e.size(), "its elements do not fill it");
    require_size(value.quantization.scale, e.channels, "its scales do not match its channels");
    require_size(value.source_channels, e.channels, "its source has other channels");
    require(!value.source || value.source->extent == e, "its source has another extent");
  }

  void check(const Port& port) {
    const Edge& edge = port.edge;
    subject_ = edge.tensor.name;
    const Value& held = value(port.value);
    require(edge.extent == held.extent && element_count(edge.view) == edge.extent.size() &&
                element_count(edge.tensor.shape) == edge.extent.size(),
            "its edge has another size than its value");
    require(std::ranges::is_permutation(edge.order, std::views::iota(0Z, std::ssize(edge.view))),
            "its edge's order is no permutation");
    require(edge.bytes == held.bytes && edge.quantization.zero == held.quantization.zero &&
                edge.quantization.scale == held.quantization.scale,
            "its edge is quantized unlike its value");
  }

  void check(const Operand& operand, int64_t images) const {
    for (const Part& part : operand.parts) {
      const Extent& e = value(part.value).extent;
      require(defined_[part.value], "it reads a value before it is made");
      require(value(part.value).bytes == 1, "it reads 16-bit codes");
      require(part.count > 0 && part.first >= 0 && part.step >= 0 &&
                  part.first + (part.count - 1) * part.step < e.channels,
              "it reads channels that do not exist");
      require((e.rows == operand.rows || e.rows == 1) && (e.cols == operand.cols || e.cols == 1) &&
                  (e.images == images || e.images == 1),
              "a part does not broadcast to its operand");
    }
  }

  void check(const Window& window) const {
    require(std::min({window.kernel, window.stride, window.dilation}) > 0 && window.pad_before >= 0,
            "its window is invalid");
  }

  void check(const Taps& taps, int64_t inputs, int64_t outputs) const {
    require(
        std::ssize(taps.index) == outputs * taps.taps && taps.weight.size() == taps.index.size(),
        "its taps do not match its output");
    require_size(taps.phase, outputs, "its phases do not match its output");
    require(std::ranges::min(taps.index) >= 0 && std::ranges::max(taps.index) < inputs,
            "a tap lies outside its input");
    require(std::ranges::min(taps.weight) >= 0 && std::ranges::max(taps.weight) <= 2048,
            "a tap's weight is out of range");
  }

  void check(const Conv& conv, const Operand& in, const Extent& out) const {
    check(conv.y);
    check(conv.x);
    require(conv.groups > 0 && in.channels() % conv.groups == 0 && out.channels % conv.groups == 0,
            "its groups do not divide its channels");
    const int64_t size = out.channels * in.channels() / conv.groups * conv.y.kernel * conv.x.kernel;
    require_size(conv.weights, size, "its weights have the wrong size");
    require_size(conv.codes, size, "its codes have the wrong size");
    require_size(conv.weight_scale, out.channels, "its weight scales have the wrong size");
    require(timing_only_ || !conv.weights.empty() || !conv.codes.empty(), "it has no weights");
  }

  void check(const Map&, const Operand& in, const Extent& out) const {
    require(in.rows == out.rows && in.cols == out.cols && in.channels() == out.channels,
            "its input and output differ in size");
  }

  void check(const Pool& pool, const Operand& in, const Extent& out) const {
    check(pool.y);
    check(pool.x);
    require(in.channels() == out.channels, "its input and output differ in channels");
    require(pool.row_divisors.empty() == pool.col_divisors.empty(), "it has half its divisors");
    require_size(pool.row_divisors, out.rows, "its divisors do not match its rows");
    require_size(pool.col_divisors, out.cols, "its divisors do not match its columns");
  }

  void check(const Resample& resample, const Operand& in, const Extent& out) const {
    check(resample.y, in.rows, out.rows);
    check(resample.x, in.cols, out.cols);
    const auto last_phase = [](const Taps& t) {
      return t.phase.empty() ? 0 : std::ranges::max(t.phase);
    };
    require(in.channels() == out.channels * resample.phases &&
                last_phase(resample.y) + last_phase(resample.x) < resample.phases,
            "its phases do not match its channels");
  }

  void check(const Layer& layer) {
    subject_ = layer.name;
    const Extent& out = value(layer.output).extent;
    require(!layer.input.parts.empty(), "it reads nothing");
    check(layer.input, out.images);
    check(layer.operand, out.images);
    std::visit([&](const auto& op) { check(op, layer.input, out); }, layer.op);

    const Tail& tail = layer.tail;
    const Operand& operand = layer.operand;
    require(tail.combine == Combine::kNone ? operand.parts.empty()
                                           : operand.rows == out.rows && operand.cols == out.cols &&
                                                 operand.channels() == out.channels,
            "its operand does not match its output");
    for (const auto* terms :
         {&tail.gain, &tail.shift, &tail.operand_gain, &tail.operand_shift, &tail.slope}) {
      require_size(*terms, out.channels, "its tail does not match its channels");
    }
    require(tail.low <= tail.high, "its clamp is empty");
    define(layer.output);
  }

  const Graph& graph_;
  bool timing_only_;
  std::string_view after_pass_, subject_;
  std::vector<bool> defined_, needed_;
};

}  // namespace

void verify(const Network& network, std::string_view after_pass) {
  for (const auto& step : network.steps) {
    const auto* graph = std::get_if<Graph>(&step);
    if (graph) GraphVerifier(*graph, network.timing_only, after_pass).run();
  }
}

}  // namespace cimc::inline ir
