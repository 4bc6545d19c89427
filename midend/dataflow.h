#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "midend/axis_map.h"
#include "midend/traits.h"

namespace cimc::inline midend {

/// Calls `visit(part, offset)` for the parts of `operand`, cut down to `channels`. `offset` counts
/// from `channels.begin`.
template <class Visit>
void for_each_part(const Operand& operand, Range channels, Visit visit) {
  int64_t first = 0;
  for (const Part& part : operand.parts) {
    const Range kept = intersect({first, first + part.count}, channels);
    if (!kept.empty()) {
      visit(Part{part.value, part.first + (kept.begin - first) * part.step, kept.size(), part.step},
            kept.begin - channels.begin);
    }
    first += part.count;
  }
}

/// The channels of its value that a part spans.
constexpr Range span_of(const Part& part) {
  return {part.first, part.first + (part.count - 1) * part.step + 1};
}

/// One value that a layer reads, through its input or its second operand.
struct Read {
  ValueId value = 0;
  bool is_operand = false;
  Range channels;
  AxisMap rows, cols;
};

/// Who makes and reads what in a graph, when each run of the program takes `batch` samples.
class Dataflow {
 public:
  Dataflow(const Graph& graph, int64_t batch);

  const Graph& graph() const { return graph_; }
  int64_t layer_count() const { return std::ssize(graph_.layers); }
  int64_t value_count() const { return std::ssize(graph_.values); }
  int64_t batch() const { return batch_; }

  /// For one sample.
  const Extent& extent(ValueId value) const { return graph_.values[value].extent; }
  int64_t element_bytes(ValueId value) const { return graph_.values[value].bytes; }
  /// All samples share a constant.
  int64_t images(ValueId value, int64_t samples) const {
    return extent(value).images * (is_constant(value) ? 1 : samples);
  }
  int64_t bytes(ValueId value, int64_t samples) const {
    return images(value, samples) * extent(value).box().size() * element_bytes(value);
  }
  ValueId output(int64_t layer) const { return graph_.layers[layer].output; }
  const Extent& output_extent(int64_t layer) const { return extent(output(layer)); }

  /// The layer that makes the value, or -1 for inputs and constants.
  int64_t producer(ValueId value) const { return values_[value].producer; }
  /// The layers from the one that makes the value to the last that reads it.
  Range lifetime(ValueId value) const { return values_[value].lifetime; }
  bool is_output(ValueId value) const { return values_[value].is_output; }
  bool is_constant(ValueId value) const { return producer(value) < 0 && !values_[value].is_input; }

  const Traits& traits(int64_t layer) const { return traits_[layer]; }

  /// The value that the layer's output can overwrite element by element: a residual that nothing
  /// reads afterwards.
  std::optional<ValueId> overwritable(int64_t layer) const;

  const std::vector<Read>& reads(int64_t layer) const { return reads_[layer]; }

  /// The channels of `read.value` that `channels` of the layer's output need.
  Range channels_read(int64_t layer, const Read& read, Range channels) const;

  /// The images of `value` that `images` of the layer's output need.
  Range images_read(int64_t layer, ValueId value, Range images) const;

 private:
  struct ValueFacts {
    int64_t producer = -1;
    Range lifetime;
    bool is_input = false, is_output = false;
  };

  void add_reads(int64_t layer, bool is_operand);

  const Graph& graph_;
  int64_t batch_;
  std::vector<Traits> traits_;
  std::vector<ValueFacts> values_;
  std::vector<std::vector<Read>> reads_;
};

}  // namespace cimc::inline midend
