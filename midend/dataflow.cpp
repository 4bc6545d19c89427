#include "midend/dataflow.h"

#include <algorithm>

namespace cimc::inline midend {

Dataflow::Dataflow(const Graph& graph, int64_t batch)
    : graph_(graph), batch_(batch), values_(graph.values.size()), reads_(graph.layers.size()) {
  for (const Port& port : graph.inputs) values_[port.value].is_input = true;
  for (const Port& port : graph.outputs) values_[port.value].is_output = true;
  for (int64_t layer = 0; layer < layer_count(); ++layer) {
    traits_.push_back(traits_of(graph, graph.layers[layer]));
    values_[output(layer)].producer = layer;
    values_[output(layer)].lifetime = {layer, layer + 1};
    add_reads(layer, false);
    add_reads(layer, true);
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

std::optional<ValueId> Dataflow::overwritable(int64_t layer) const {
  const std::vector<Part>& parts = graph_.layers[layer].operand.parts;
  if (parts.size() != 1 || parts[0].first != 0 || parts[0].step != 1) return std::nullopt;
  const ValueId value = parts[0].value;
  const bool is_alike =
      extent(value) == output_extent(layer) && element_bytes(value) == element_bytes(output(layer));
  const bool is_last_use = lifetime(value).end == layer + 1 &&
                           std::ranges::count(reads(layer), value, &Read::value) == 1;
  return is_alike && is_last_use ? std::optional(value) : std::nullopt;
}

Range Dataflow::channels_read(int64_t index, const Read& read, Range channels) const {
  const Layer& layer = graph_.layers[index];
  const int64_t outputs = output_extent(index).channels;
  if (channels.size() == outputs) return read.channels;
  if (!read.is_operand) {
    const Traits& op = traits(index);
    channels = {
        channels.begin / op.group_outputs * op.group_inputs,
        ceil_div(channels.end, op.group_outputs) * op.group_inputs + (op.phases - 1) * outputs};
  }
  Range all;
  for_each_part(read.is_operand ? layer.operand : layer.input, channels,
                [&](const Part& part, int64_t) {
                  if (part.value == read.value) all = hull(all, span_of(part));
                });
  return all;
}

Range Dataflow::images_read(int64_t layer, ValueId value, Range wanted) const {
  const int64_t sharing = images(output(layer), batch_) / images(value, batch_);
  return {wanted.begin / sharing, ceil_div(wanted.end, sharing)};
}

}  // namespace cimc::inline midend
