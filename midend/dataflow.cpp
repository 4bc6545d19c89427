#include "midend/dataflow.h"

#include <algorithm>

#include "support/overloaded.h"

namespace cimc::inline midend {
namespace {

template <class Pick>
AxisMap axis_map(const Op& op, Pick axis, int64_t inputs, int64_t outputs) {
  return std::visit(
      Overloaded{[&](const Conv& conv) { return AxisMap(axis(conv), inputs, outputs); },
                 [&](const Pool& pool) { return AxisMap(axis(pool), inputs, outputs); },
                 [&](const Map&) { return AxisMap(Window{}, inputs, outputs); },
                 [&](const Resample& taps) { return AxisMap(axis(taps), inputs); }},
      op);
}

/// The channels of a layer's input that `channels` of its output need.
Range input_channels(const Layer& layer, int64_t outputs, Range channels) {
  const int64_t inputs = layer.input.channels();
  if (const auto* conv = std::get_if<Conv>(&layer.op)) {
    const int64_t in = inputs / conv->groups, out = outputs / conv->groups;
    return {channels.begin / out * in, ceil_div(channels.end, out) * in};
  }
  return {channels.begin, channels.end + inputs - outputs};  // The difference is further phases.
}

}  // namespace

AxisMap row_map(const Layer& layer, const Extent& output) {
  return axis_map(
      layer.op, [](const auto& op) -> auto& { return op.y; }, layer.input.rows, output.rows);
}

AxisMap col_map(const Layer& layer, const Extent& output) {
  return axis_map(
      layer.op, [](const auto& op) -> auto& { return op.x; }, layer.input.cols, output.cols);
}

Dataflow::Dataflow(const Graph& graph, int64_t batch) : graph_(graph), reads_(graph.layers.size()) {
  for (const Value& value : graph.values) values_.push_back({.extent = value.extent});
  for (const Port& port : graph.inputs) values_[port.value].is_input = true;
  for (const Port& port : graph.outputs) values_[port.value].is_output = true;
  for (int64_t layer = 0; layer < layer_count(); ++layer) {
    values_[output(layer)].producer = layer;
    values_[output(layer)].lifetime = {layer, layer + 1};
    add_reads(layer, false);
    add_reads(layer, true);
  }
  for (ValueId value = 0; value < value_count(); ++value) {
    if (!is_constant(value)) values_[value].extent.images *= batch;
  }
}

void Dataflow::add_reads(int64_t index, bool is_operand) {
  const Layer& layer = graph_.layers[index];
  const Operand& operand = is_operand ? layer.operand : layer.input;
  const Extent& out = output_extent(index);
  std::vector<Read>& reads = reads_[index];
  for (const Part& part : operand.parts) {
    const auto known = std::ranges::find_if(reads, [&](const Read& read) {
      return read.value == part.value && read.is_operand == is_operand;
    });
    if (known != reads.end()) {
      known->channels = hull(known->channels, span_of(part));
      continue;
    }
    const Extent& in = extent(part.value);
    AxisMap rows = is_operand ? AxisMap(Window{}, in.rows, out.rows) : row_map(layer, out);
    AxisMap cols = is_operand ? AxisMap(Window{}, in.cols, out.cols) : col_map(layer, out);
    reads.push_back({part.value, is_operand, span_of(part),
                     in.rows < operand.rows ? AxisMap::broadcast(out.rows) : std::move(rows),
                     in.cols < operand.cols ? AxisMap::broadcast(out.cols) : std::move(cols)});
    values_[part.value].lifetime = hull(lifetime(part.value), {index, index + 1});
  }
}

int64_t Dataflow::weights(int64_t layer) const {
  const auto* conv = std::get_if<Conv>(&graph_.layers[layer].op);
  if (conv == nullptr) return 0;
  return graph_.layers[layer].input.channels() / conv->groups * output_extent(layer).channels *
         conv->y.kernel * conv->x.kernel;
}

Range Dataflow::channels_read(int64_t index, const Read& read, Range channels) const {
  const Layer& layer = graph_.layers[index];
  const int64_t outputs = output_extent(index).channels;
  if (channels.size() == outputs) return read.channels;
  Range all;
  for_each_part(read.is_operand ? layer.operand : layer.input,
                read.is_operand ? channels : input_channels(layer, outputs, channels),
                [&](const Part& part, int64_t) {
                  if (part.value == read.value) all = hull(all, span_of(part));
                });
  return all;
}

Range Dataflow::images_read(int64_t layer, ValueId value, Range images) const {
  const int64_t sharing = output_extent(layer).images / extent(value).images;
  return {images.begin / sharing, ceil_div(images.end, sharing)};
}

}  // namespace cimc::inline midend
