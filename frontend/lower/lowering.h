#pragma once

// Tracks where each source tensor is while the nodes are lowered in order, and moves tensors
// between the host and the accelerator on demand.
//
// Work comes in stages: host step 0, Graph 0, host step 1, Graph 1 and so on. Everything is given
// the earliest stage that its inputs allow, which makes the fewest crossings.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frontend/lower/builder.h"

namespace cimc::inline frontend::importer {

/// A tensor that an Edge can make from `root`, which the host has: reshaped, transposed, cast or
/// quantized. Its nodes only run if the host needs it too.
struct HostView {
  TensorId root = kAbsent;
  Layout layout;                 // The strides count the root's elements.
  std::optional<Coding> coding;  // Once a node has given one.
};

struct HostNode {
  Node node;
  std::string reason;
  int32_t stage = 0;
};

class Lowering {
 public:
  /// Without weights, Convs stay empty. That is all that a trial or a timing-only import needs.
  Lowering(SourceGraph& source, bool with_weights);

  SourceGraph& source;
  const bool with_weights;
  GraphBuilder builder;
  std::vector<HostNode> host_nodes;
  std::vector<bool> settled;  // By node: it is lowered already, or bound for the host.

  const Shape& shape(TensorId id) const { return *source[id].shape; }
  /// An input of the node that must be a constant if it is present. `what` names it in a refusal.
  TensorId constant_input(const Node& node, size_t input, std::string_view what) const;

  /// The tensor as it lies. It is exclusive only if it has no more than `readers`.
  View view(TensorId id, size_t readers = 1);
  /// The same, with any pending move between channels and pixels done.
  View tidy_view(TensorId id, size_t readers = 1);
  /// The tensor in this layout, if the accelerator can arrange that.
  std::optional<View> try_view(TensorId id, const Layout& layout, size_t readers = 1);
  /// The tensor in this layout, by way of the host if need be.
  View require_view(TensorId id, const Layout& layout);
  void define(TensorId id, View view);

  bool on_accelerator(TensorId id) const { return places_[id].view.has_value(); }
  bool on_host(TensorId id) const { return places_[id].named_from.has_value(); }
  const std::optional<HostView>& host_view(TensorId id) const { return places_[id].host_view; }
  void define(TensorId id, HostView view) { places_[id].host_view = std::move(view); }
  /// The stage of the host step that makes the tensor or its root, if one does.
  std::optional<int32_t> host_stage(TensorId id) const;
  /// The first host step that could read the tensor.
  int32_t ready_for_host(TensorId id) const;

  void run_on_host(Node node, std::string reason);
  /// Makes the tensor available to the host under its name.
  void bring_to_host(TensorId id);

 private:
  struct Place {
    std::optional<View> view;
    std::optional<HostView> host_view;
    std::optional<int32_t> named_from;  // The first host step that has it by name.
    bool made_on_host = false;
    std::vector<ValueId> entered;         // The input values that hold it.
    std::optional<int64_t> channel_axis;  // That its readers would like.
  };

  void find_channel_axes();
  Layout usual_layout(TensorId id) const;
  void make_root(TensorId id, int32_t stage);
  View enter(TensorId id, const Layout& layout);
  void leave(TensorId id);

  std::deque<Place> places_;
};

/// The coding under which a byte's real number is its own value.
Coding plain_coding(DType type);

/// A Transpose's permutation.
Shape transpose_order(const Node& node, int64_t rank);

}  // namespace cimc::inline frontend::importer
