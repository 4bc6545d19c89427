#pragma once

// The accelerator's layers and values while they are being built, before they are cut into Graphs.

#include <llvm/ADT/STLFunctionalExtras.h>

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "frontend/float_graph.h"
#include "frontend/lower/layout.h"
#include "frontend/source/graph.h"

namespace cimc::inline frontend::importer {

/// Thrown when the accelerator cannot run the node at hand. It then runs on the host.
struct Refusal {
  std::string reason;
};
[[noreturn]] inline void refuse(std::string reason) { throw Refusal{std::move(reason)}; }

struct Channel {
  ValueId value = 0;
  int32_t index = 0;
  auto operator<=>(const Channel&) const = default;
};
using Channels = std::vector<Channel>;

/// The channels as runs with even steps.
std::vector<Part> to_parts(std::span<const Channel> channels);
/// The order in which the channels make the fewest parts that sorting can give.
std::vector<int32_t> feeding_order(std::span<const Channel> channels);

/// real = (code - zero) * scale, as the source model has it. An int8's zero is 128 higher here.
struct Coding {
  float scale = 1;
  int32_t zero = 0;
  bool operator==(const Coding&) const = default;
};

/// A source tensor on the accelerator.
struct View {
  Layout layout;
  Channels channels;             // What lies at each place along the layout's channel axis.
  bool exclusive = false;        // Nothing else sees these values, so their layers may change.
  std::optional<Coding> coding;  // Of an integer tensor, whose view holds the real numbers.

  Extent extent() const { return extent_of(layout); }
};

/// Source nodes that make one tensor from another, element by element.
struct Stretch {
  std::vector<NodeId> nodes;
  TensorId input = kAbsent, output = kAbsent;
};

struct PendingLayer {
  FloatLayer layer;  // Without the parts of its operands, and without its epilogue's function.
  Channels input, operand;
  std::vector<Stretch> function;
  bool owns_input = false;  // Its input was an exclusive view.

  bool has_epilogue() const;
};

struct PendingValue {
  FloatValue value;
  int32_t layer = kAbsent;
  int32_t stage = 0;                // The earliest graph that can have it.
  std::optional<Coding> given;      // By the source model.
  std::optional<Coding> inherited;  // From the values that its layer only copies from.
  std::optional<Edge> input;
  std::vector<Edge> outputs;

  std::optional<Coding> coding() const { return given ? given : inherited; }
};

/// Changes a layer's epilogue, or returns false and leaves it. `places` gives, for each of the
/// layer's output channels, its place in the view that is being changed.
using EpilogueEdit = llvm::function_ref<bool(PendingLayer& layer, std::span<const int32_t> places)>;

class GraphBuilder {
 public:
  struct Origin {
    std::string name, op;
  };

  std::deque<PendingValue> values;
  std::deque<PendingLayer> layers;
  Origin origin;  // Names the layers that are added or changed.

  ValueId add_value(std::string name, const Extent& extent);
  View whole(ValueId value, Layout layout) const;
  /// `elements` are in the source's row-major order.
  View add_constant(std::string name, std::span<const float> elements, const Layout& layout);
  /// A channel of zeros, of any size.
  Channel zeros();

  ValueId add_layer(FloatOp op, const View& input, const Extent& output);
  /// Adds a layer that treats each channel alone, so it may take them in any order.
  View add_channelwise(FloatOp op, View input, Layout output);
  /// Adds a Resample, which takes over the work of one that made its input.
  View add_resample(Resample resample, View input, Layout output);

  /// The value whose channels the view holds once each, and the place of each in the view.
  struct Cover {
    ValueId value = 0;
    std::vector<int32_t> places;
  };
  std::optional<Cover> cover(const View& view) const;
  /// The same, if the view is exclusive and the value's layer can still change.
  std::optional<Cover> open_cover(const View& view) const;

  /// Changes the epilogue of the layer that makes `view`. With `reach_back`, it prefers the layer
  /// before a Resample that only picks elements, so that the numbers are rounded once.
  bool try_edit(const View& view, bool reach_back, EpilogueEdit edit);
  /// The same, but adds a Map where that fails.
  View edit(View view, EpilogueEdit edit);

  /// Gives a value the source model's scale, and also the value that it only picks from.
  void set_coding(ValueId value, Coding coding);

  /// The Resample that makes all of `view`, if each of its outputs is one input or zero.
  const PendingLayer* picker(const View& view) const;

 private:
  std::optional<Coding> common_coding(const Channels& channels) const;
  std::optional<Cover> picked_from(const PendingLayer& layer) const;
  void note_edit(ValueId value);

  std::optional<ValueId> zeros_;
};

/// Taps that read these rows or columns, with -1 for zero.
Taps picking_taps(std::span<const int64_t> indices);
std::vector<int64_t> count_to(int64_t size, int64_t first = 0);

template <class T, class Index>
std::vector<T> pick(const std::vector<T>& items, const Index& indices) {
  std::vector<T> result;
  result.reserve(std::size(indices));
  for (const auto index : indices) result.push_back(items[index]);
  return result;
}

/// The same tensor with its channels in the order of its elements, which lets more digits join.
View with_channels_in_order(View view);

/// The same tensor in another layout. Reordering channels is free, and moves between the channels
/// and the pixels take Resamples. Fails for any other move.
std::optional<View> rearrange(GraphBuilder& builder, View view, const Layout& target);

}  // namespace cimc::inline frontend::importer
