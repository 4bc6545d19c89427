#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "frontend/export/bands.h"
#include "frontend/export/plane_writer.h"

namespace cimc::inline frontend {

/// Walks a float or a quantized network, and spells it with each value as an NCHW tensor.
template <class Network>
class GraphWriter : protected PlaneWriter {
 public:
  GraphWriter(const Network& network, int64_t band_elements)
      : PlaneWriter(network.name, network.opset, network.inputs, network.outputs),
        network_(network),
        band_elements_(band_elements) {}
  virtual ~GraphWriter() = default;

  /// The serialized model. Call it once.
  std::string write() {
    Links links;
    for (const TensorInfo& input : network_.inputs) links[input.name] = input.name;
    for (step_ = 0; step_ < network_.steps.size(); ++step_) {
      const auto* host = std::get_if<HostStep>(&network_.steps[step_]);
      set_prefix("host");
      for (const auto& [name, tensor] : host ? write_host_step(*host, links) : write_graph(links)) {
        links[name] = tensor;
      }
    }
    set_prefix("output");
    return finish(output_links(links));
  }

 protected:
  using Graph = Network::Graph;
  using Value = Graph::Value;
  using Layer = Graph::Layer;

  /// These give the tensor that stands for a value. A layer's is that of `region()`.
  virtual Name write_input(const Port& port, const Name& planes) = 0;
  virtual Name write_constant(const Value& constant) = 0;
  virtual Name write_layer(const Layer& layer) = 0;
  /// Turns a value's tensor into the type of its edge.
  virtual Name write_output(const Port& port, const Name& planes) = 0;
  virtual Links write_host_step(const HostStep& host, const Links& links) {
    return inline_model(host.model, links);
  }
  virtual Links output_links(const Links& links) { return links; }

  size_t step() const { return step_; }
  const Graph& graph() const { return graph_at(network_, step_); }
  const Value& value(ValueId id) const { return graph().values[id]; }
  const Region& region() const { return region_; }
  /// The rows of the layer's output that belong to this band and no other.
  Range own_rows() const { return own_rows_; }

  Shape weights_shape(const auto& conv) const {
    return {region_.output.channels, region_.input.channels / conv.groups, conv.y.kernel,
            conv.x.kernel};
  }

  /// Changes the tensor of a value on its way to one reader.
  using Filter = std::function<Name(ValueId, const Name&)>;

  /// The parts of the layer's operands, side by side.
  Name read_input(const Layer& layer, const Filter& filter = {}) {
    const Range rows = Range{0, region_.input.rows}.shifted(region_.input_top);
    return read(layer.input, rows, /*may_broadcast=*/false, filter);
  }
  Name read_operand(const Layer& layer, const Filter& filter = {}) {
    // The operator that combines a second operand broadcasts it by itself.
    return read(layer.operand, region_.output_rows(), layer.operand.parts.size() == 1, filter);
  }

 private:
  /// A tensor with some or all of the rows of a value.
  struct Held {
    Name tensor;
    Range rows;
  };

  Links write_graph(const Links& links) {
    held_.assign(graph().values.size(), {});
    for (const Port& port : graph().inputs) {
      set_prefix(port.edge.tensor.name);
      hold(port.value, write_input(port, to_planes(links.at(port.edge.tensor.name), port.edge)));
    }
    for (ValueId id = 0; id < std::ssize(held_); ++id) {
      set_prefix(value(id).name);
      if (value(id).is_constant()) hold(id, write_constant(value(id)));
    }
    for (const BandedLayers& run : plan_bands(graph(), band_elements_)) write_bands(run);
    Links outputs;
    for (const Port& port : graph().outputs) {
      set_prefix(port.edge.tensor.name);
      outputs[port.edge.tensor.name] =
          from_planes(write_output(port, held_[port.value].tensor), port.edge);
    }
    return outputs;
  }

  void hold(ValueId id, Name whole) { held_[id] = {std::move(whole), {0, value(id).extent.rows}}; }

  /// The values that are read after the layers before `end`.
  std::vector<bool> outliving(int64_t end) const {
    std::vector<bool> read(held_.size());
    for (const Port& port : graph().outputs) read[port.value] = true;
    for (const Layer& layer : graph().layers | std::views::drop(end)) {
      for (const Part& part : layer.input.parts) read[part.value] = true;
      for (const Part& part : layer.operand.parts) read[part.value] = true;
    }
    return read;
  }

  void write_bands(const BandedLayers& run) {
    const std::vector<bool> kept = outliving(run.layers.end);
    const auto layers = graph().layers | std::views::drop(run.layers.begin);
    std::map<ValueId, std::vector<Name>> pieces;
    for (const std::vector<BandRows>& band : run.bands) {
      for (const auto& [layer, rows] : std::views::zip(layers, band)) {
        if (rows.made.empty()) continue;
        set_prefix(layer.name);
        enter(layer, rows);
        const Held& made = held_[layer.output] = {write_layer(layer), rows.made};
        if (!kept[layer.output] || rows.own.empty()) continue;
        pieces[layer.output].push_back(take_rows(made.tensor, made.rows, rows.own));
      }
    }
    for (const auto& [id, names] : pieces) {
      hold(id, names.size() == 1 ? names[0] : op("Concat", names, {{"axis", 2}}));
    }
  }

  void enter(const Layer& layer, const BandRows& rows) {
    Extent output = value(layer.output).extent;
    Range input = rows_read(layer, rows.made);
    const auto is_whole = [&](const Part& part) {
      return held_[part.value].rows.size() == value(part.value).extent.rows;
    };
    if (rows.made.size() == output.rows && std::ranges::all_of(layer.input.parts, is_whole)) {
      input = {0, layer.input.rows};
    }
    output.rows = rows.made.size();
    region_ = {.input = {output.images, input.size(), layer.input.cols, layer.input.channels()},
               .output = output,
               .input_top = input.begin,
               .output_top = rows.made.begin};
    own_rows_ = rows.own;
  }

  Name read(const Operand& operand, Range rows, bool may_broadcast, const Filter& filter) {
    const int64_t images = region_.output.images;
    std::vector<Name> parts;
    for (const Part& part : operand.parts) {
      const Extent& source = value(part.value).extent;
      const Held& held = held_[part.value];
      Name x = source.rows == 1 ? held.tensor : take_rows(held.tensor, held.rows, rows);
      if (filter) x = filter(part.value, x);
      if (part.first != 0 || part.step != 1 || part.count != source.channels) {
        Shape channels(part.count);
        for (int64_t i = 0; i < part.count; ++i) channels[i] = part.first + i * part.step;
        x = op("Gather", {x, ints(channels)}, {{"axis", 1}});
      }
      if (source != Extent{images, operand.rows, operand.cols, source.channels} && !may_broadcast) {
        x = op("Expand", {x, ints({images, part.count, rows.size(), operand.cols})});
      }
      parts.push_back(x);
    }
    return parts.size() == 1 ? parts[0] : op("Concat", parts, {{"axis", 1}});
  }

  const Network& network_;
  int64_t band_elements_;
  size_t step_ = 0;
  std::vector<Held> held_;  // By value.
  Region region_;
  Range own_rows_;
};

}  // namespace cimc::inline frontend
