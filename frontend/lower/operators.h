#pragma once

// The operators that the accelerator runs. Each `lower_` function defines its node's outputs, or
// refuses.

#include <span>
#include <string_view>

#include "frontend/lower/lowering.h"
#include "frontend/source/window.h"
#include "frontend/source/work.h"

namespace cimc::inline frontend::importer {

/// What the partitioner needs to know of an operator.
enum class Role : uint8_t {
  kAnchor,     // Runs on the accelerator wherever it can.
  kReduction,  // The same, unless its input is on the host already.
  kLight,      // Runs wherever it saves a crossing or a rounding.
  kSelection,  // Light, and picks elements: free before a layer, but a copy before the host.
  kEdge,       // An Edge can do it, so it is free on both sides.
};

struct Operator {
  std::string_view op;
  void (*lower)(Lowering&, const Node&);
  Role role;
  bool takes_codes;  // It also works on int8 and uint8 tensors.
  std::string_view runs_as, limits;
};

std::span<const Operator> operators();
const Operator* find_operator(const Node& node);

// linear.cpp
void lower_conv(Lowering& l, const Node& node);
void lower_conv_transpose(Lowering& l, const Node& node);
void lower_matmul(Lowering& l, const Node& node);

// pooling.cpp
void lower_pool(Lowering& l, const Node& node);
void lower_reduction(Lowering& l, const Node& node);

/// The input of a sliding window, with its axes as they lie: one-dimensional data may be on either.
struct Plane {
  View view;
  SlidingAxis y, x;

  Extent output(int64_t channels) const {
    return {view.extent().images, y.output, x.output, channels};
  }
};
Plane find_plane(Lowering& l, const Node& node);
/// Reads past a zero Pad that made the plane, and pads the windows instead.
Plane without_padding(const GraphBuilder& builder, Plane plane);

// resize.cpp
void lower_resize(Lowering& l, const Node& node);

// movement.cpp
void lower_reshape(Lowering& l, const Node& node);
void lower_transpose(Lowering& l, const Node& node);
void lower_block_shuffle(Lowering& l, const Node& node);
void lower_concat(Lowering& l, const Node& node);

// selection.cpp
void lower_slice(Lowering& l, const Node& node);
void lower_split(Lowering& l, const Node& node);
void lower_gather(Lowering& l, const Node& node);
void lower_pad(Lowering& l, const Node& node);
void lower_repeat(Lowering& l, const Node& node);
/// Picks `indices` along one axis of `shape`, and updates it. An index of -1 gives zeros.
View take(GraphBuilder& builder, View view, Shape& shape, int64_t axis,
          std::span<const int64_t> indices);

// arithmetic.cpp
void lower_arithmetic(Lowering& l, const Node& node);
void lower_batch_norm(Lowering& l, const Node& node);
void lower_prelu(Lowering& l, const Node& node);
/// view * gain + shift, each with one entry, or one for each place along the view's channels.
View scale_and_shift(GraphBuilder& builder, View view, std::vector<float> gain,
                     std::vector<float> shift);
/// view + addend * gain, where the addend broadcasts to the view's `shape`.
View add_tensor(Lowering& l, View view, const Shape& shape, TensorId addend, float gain);
/// The entry for each place along the view's channels, if `elements` differ in no other way.
std::optional<std::vector<float>> by_channel(const View& view, const Shape& shape,
                                             const Shape& elements_shape,
                                             const std::vector<float>& elements);

// pointwise.cpp
void lower_pointwise(Lowering& l, const Node& node);
/// Whether the node is a function of one tensor and scalar constants, element by element.
bool is_pointwise(const SourceGraph& source, const Node& node);
/// The stretches one after another, as FloatEpilogue::function has it.
std::string write_function(const SourceGraph& source, std::span<const Stretch> stretches);

// quantized.cpp
void lower_quantize(Lowering& l, const Node& node);
void lower_dequantize(Lowering& l, const Node& node);
void lower_cast(Lowering& l, const Node& node);

}  // namespace cimc::inline frontend::importer
