#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "frontend/export/model_writer.h"
#include "ir/graph.h"

namespace cimc::inline frontend {

/// Spells a network in ONNX operators, with each value as an NCHW tensor. This is what the float
/// model and the integer export share: steps, edges, operands, windows and resampling.
class GraphWriter : protected ModelWriter {
 public:
  explicit GraphWriter(const Network& network);
  virtual ~GraphWriter() = default;

  /// The serialized model. Call it once.
  std::string write();

 protected:
  /// These give the tensor that stands for a value.
  virtual Name write_input(const Port& port, const Name& planes) = 0;
  virtual Name write_constant(const Value& constant) = 0;
  virtual Name write_layer(const Layer& layer) = 0;
  /// Turns a value's tensor into the type of its edge.
  virtual Name write_output(const Port& port, const Name& planes) = 0;

  const Graph& graph() const { return *graph_; }
  const Value& value(ValueId id) const { return graph_->values[id]; }
  const Extent& output_extent(const Layer& layer) const { return value(layer.output).extent; }

  /// The parts of one of the layer's operands, side by side.
  Name read(const Layer& layer, const Operand& operand);

  /// The padding of a window, in ONNX's order, and the rows and columns of the input that it reads.
  struct Frame {
    Shape pads;
    Range rows, cols;
  };
  Frame frame(const Layer& layer, Window y, Window x) const;
  Name crop(const Name& planes, const Layer& layer, const Frame& frame);
  Name pad(const Name& planes, const Frame& frame, const Name& filler);
  static std::vector<Attribute> window_attributes(Window y, Window x, const Shape& pads);

  Name max_pool(const Name& floats, const Layer& layer, const Pool& pool);
  Name divide_by_place(const Name& floats, const Pool& pool);
  Name resample(const Name& planes, DType type, const Layer& layer, const Resample& resample);
  Name combine(Combine how, const Name& v, const Name& r);
  Name clamp(const Name& v, float low, float high);

  /// saturate(round(v) + zero), as uint8.
  Name to_codes(const Name& v, int32_t zero);
  /// The codes of a tensor of the edge's type, and the reverse. Float codes will do for the latter.
  Name encode(const Name& planes, DType type, const Quantization& quantization);
  Name decode(const Name& codes, DType type, const Quantization& quantization);

  /// Applies `type` with one number for each channel, or nothing if there are none.
  template <class T>
  Name by_channel(std::string_view type, const Name& v, const std::vector<T>& numbers) {
    if (numbers.empty()) return v;
    const bool same = std::ranges::count(numbers, numbers[0]) == std::ssize(numbers);
    return op(type,
              {v, same ? scalar(numbers[0]) : constant(numbers, {std::ssize(numbers), 1, 1})});
  }

  /// A constant's channels-last elements, as NCHW.
  template <class T>
  Name planes_of(const std::vector<T>& elements, const Extent& extent) {
    return transpose(constant(elements, {1, extent.rows, extent.cols, extent.channels}),
                     {0, 3, 1, 2});
  }

 private:
  void write_graph(const Graph& graph, Links& links);
  Name to_planes(const Name& tensor, const Edge& edge);
  Name from_planes(const Name& planes, const Edge& edge);

  const Network& network_;
  const Graph* graph_ = nullptr;
  std::vector<Name> tensors_;  // By value.
};

}  // namespace cimc::inline frontend
