#include <algorithm>
#include <cmath>
#include <ranges>

#include "frontend/lower/fusion.h"
#include "frontend/lower/operators.h"

namespace cimc::inline frontend::importer {
namespace {

/// How a smaller tensor must lie to broadcast against a layout.
struct Broadcast {
  Layout layout;
  std::vector<int64_t> places;  // For each place along the full channels, the one along its own.
};

std::optional<Broadcast> broadcast(const Layout& layout, const Shape& full, Shape shape) {
  const Extent extent = extent_of(layout);
  if (element_count(shape) == extent.size()) return Broadcast{layout, count_to(extent.channels)};
  if (element_count(shape) == 1) return Broadcast{{}, std::vector<int64_t>(extent.channels)};
  if (shape.size() > full.size()) return std::nullopt;
  shape.insert(shape.begin(), full.size() - shape.size(), 1);

  // Neighbouring axes that fare alike count as one, so no digit has to split between them.
  Shape runs;
  std::vector<bool> varies;
  for (const auto [size, own] : std::views::zip(full, shape)) {
    if (own != 1 && own != size) return std::nullopt;
    if (size == 1) continue;
    if (varies.empty() || varies.back() != (own > 1)) {
      runs.push_back(1);
      varies.push_back(own > 1);
    }
    runs.back() *= size;
  }
  const auto axes = split_by_axis(layout, runs);
  if (!axes) return std::nullopt;
  Layout kept, dropped;
  for (size_t i = 0; i < runs.size(); ++i) (varies[i] ? kept : dropped).append_range((*axes)[i]);
  const Extent a = extent_of(kept), b = extent_of(dropped);
  if (std::min(a.images, b.images) > 1 || std::min(a.rows, b.rows) > 1 ||
      std::min(a.cols, b.cols) > 1) {
    return std::nullopt;
  }
  Broadcast result{simplified(renumbered(kept, Axis::kChannel)), Shape(extent.channels)};
  const std::vector<int64_t> repeats = offsets(digits_on(dropped, Axis::kChannel));
  for (const auto [own, place] : std::views::enumerate(offsets(digits_on(kept, Axis::kChannel)))) {
    for (const int64_t repeat : repeats) result.places[place + repeat] = own;
  }
  return result;
}

/// The tensor broadcast to `shape` and `layout`. Its values may have fewer rows, columns or images.
View broadcast_view(Lowering& l, TensorId id, const Layout& layout, const Shape& shape) {
  const std::optional<Broadcast> spread = broadcast(layout, shape, l.shape(id));
  std::optional<View> view = spread ? l.try_view(id, spread->layout) : std::nullopt;
  if (!view) refuse("its inputs lie in unlike layouts");
  return {layout, pick(view->channels, spread->places), view->exclusive};
}

std::optional<std::vector<float>> constant_by_channel(const Lowering& l, const View& view,
                                                      const Shape& shape, TensorId id) {
  if (!l.source.is_constant(id) || element_count(l.shape(id)) > std::ssize(view.channels)) {
    return std::nullopt;
  }
  return by_channel(view, shape, l.shape(id), l.source.floats(id));
}

/// How well a view's layer suits a combining step. The latest is best: its operand is there
/// already.
std::pair<int32_t, int32_t> fitness(const GraphBuilder& builder, const View& view) {
  const std::optional<GraphBuilder::Cover> open = builder.open_cover(view);
  if (!open || !can_combine(builder.layers[builder.values[open->value].layer])) return {-1, -1};
  return {builder.values[open->value].stage, builder.values[open->value].layer};
}

/// combine(a, b * gain), in the epilogue of a's layer or of b's.
View combine_views(GraphBuilder& builder, Combine combine, View a, View b, float gain) {
  if (combine != Combine::kDiv && fitness(builder, b) > fitness(builder, a)) {
    std::swap(a, b);
    a = scale_and_shift(builder, a, {std::exchange(gain, 1)}, {0});
  }
  const auto step = [&](PendingLayer& layer, std::span<const int32_t> places) {
    return append_combine(layer, combine, pick(b.channels, places), gain);
  };
  if (builder.try_edit(a, false, step)) return a;
  a = builder.add_channelwise(Map{}, a, a.layout);
  builder.try_edit(a, false, step);
  return a;
}

View combine_tensor(Lowering& l, Combine combine, View view, const Shape& shape, TensorId other,
                    float gain) {
  std::optional<std::vector<float>> terms = constant_by_channel(l, view, shape, other);
  if (!terms || combine == Combine::kMin || combine == Combine::kMax) {
    View operand = broadcast_view(l, other, view.layout, shape);
    return combine_views(l.builder, combine, std::move(view), std::move(operand), gain);
  }
  for (float& term : *terms) term = combine == Combine::kDiv ? 1 / term : term * gain;
  if (combine == Combine::kAdd) return scale_and_shift(l.builder, std::move(view), {1}, *terms);
  return scale_and_shift(l.builder, std::move(view), *terms, {0});
}

/// The input whose layout the result takes: a full-sized one, on the accelerator if there is one.
std::optional<size_t> leading_input(const Lowering& l, const Node& node) {
  std::optional<size_t> best;
  for (const auto [i, id] : std::views::enumerate(node.inputs)) {
    if (l.source.is_constant(id) ||
        element_count(l.shape(id)) != element_count(l.shape(node.outputs[0]))) {
      continue;
    }
    if (!best || (l.on_accelerator(id) && !l.on_accelerator(node.inputs[*best]))) best = i;
  }
  return best;
}

/// The tensor, with a pending move between channels and pixels done unless its layer is still open.
View view_to_edit(Lowering& l, TensorId id) {
  View view = l.view(id);
  return l.builder.open_cover(view) ? view : l.tidy_view(id);
}

Combine combine_of(const Node& node) {
  if (node.is("Mul")) return Combine::kMul;
  if (node.is("Div")) return Combine::kDiv;
  if (node.is("Min")) return Combine::kMin;
  return node.is("Max") ? Combine::kMax : Combine::kAdd;
}

}  // namespace

std::optional<std::vector<float>> by_channel(const View& view, const Shape& shape,
                                             const Shape& elements_shape,
                                             const std::vector<float>& elements) {
  const std::optional<Broadcast> spread = broadcast(view.layout, shape, elements_shape);
  if (!spread || digits_on(spread->layout, Axis::kChannel) != spread->layout) return std::nullopt;
  std::vector<float> stored(elements.size());
  for (const auto [place, element] : std::views::zip(offsets(spread->layout), elements)) {
    stored[place] = element;
  }
  return pick(stored, spread->places);
}

View scale_and_shift(GraphBuilder& builder, View view, std::vector<float> gain,
                     std::vector<float> shift) {
  if (gain == std::vector{1.0F} && shift == std::vector{0.0F}) return view;
  for (std::vector<float>* terms : {&gain, &shift}) {
    if (!std::ranges::all_of(*terms, [](float term) { return std::isfinite(term); })) {
      refuse("its constants are not finite");
    }
    terms->resize(view.channels.size(), terms->front());
  }
  return builder.edit(std::move(view), [&](PendingLayer& layer, std::span<const int32_t> places) {
    return append_affine(layer, pick(gain, places), pick(shift, places));
  });
}

View add_tensor(Lowering& l, View view, const Shape& shape, TensorId addend, float gain) {
  return combine_tensor(l, Combine::kAdd, std::move(view), shape, addend, gain);
}

void lower_arithmetic(Lowering& l, const Node& node) {
  if (is_pointwise(l.source, node)) return lower_pointwise(l, node);
  const Shape& shape = l.shape(node.outputs[0]);
  const Combine combine = combine_of(node);
  const std::optional<size_t> leader = leading_input(l, node);
  const bool has_one_variable = std::ranges::count_if(node.inputs, [&](TensorId id) {
                                  return !l.source.is_constant(id);
                                }) == 1;

  // Start from the leader, unless it is a divisor.
  const size_t first = leader && combine != Combine::kDiv ? *leader : 0;
  View view;
  if (leader) {
    const TensorId id = node.inputs[*leader];
    view = has_one_variable ? view_to_edit(l, id) : l.tidy_view(id);
  } else {
    view.layout = default_layout(shape, shape.size() > 1 ? 1 : 0);
  }
  if (first != leader) view = broadcast_view(l, node.inputs[first], view.layout, shape);

  if (node.is("Sub") && first == 1) view = scale_and_shift(l.builder, view, {-1}, {0});
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const float gain = node.is("Sub") && i == 1 ? -1 : 1;
    if (i != first) view = combine_tensor(l, combine, std::move(view), shape, node.inputs[i], gain);
  }
  if (node.is("Mean")) {
    view = scale_and_shift(l.builder, view, {1.0F / static_cast<float>(node.inputs.size())}, {0});
  }
  l.define(node.outputs[0], std::move(view));
}

void lower_batch_norm(Lowering& l, const Node& node) {
  if (node.writes().size() > 1 || node.integer("training_mode", 0) != 0) {
    refuse("it is in training mode");
  }
  const Shape& shape = l.shape(node.inputs[0]);
  if (shape.size() < 2) refuse("its input has no channels");
  const auto statistic = [&](size_t input) {
    std::vector<float> numbers = l.source.floats(l.constant_input(node, input, "its statistics"));
    if (std::ssize(numbers) == shape[1]) return numbers;
    l.source.reject(node, "its statistics do not suit its input's channels");
  };
  std::vector<float> gain = statistic(1), shift = statistic(2);
  const std::vector<float> mean = statistic(3), variance = statistic(4);
  const double epsilon = node.real("epsilon", 1e-5F);
  for (size_t c = 0; c < gain.size(); ++c) {
    const double exact = gain[c] / std::sqrt(variance[c] + epsilon);
    gain[c] = static_cast<float>(exact);
    shift[c] = static_cast<float>(shift[c] - mean[c] * exact);
  }

  Shape per_channel(shape.size(), 1);
  per_channel[1] = shape[1];
  View view = view_to_edit(l, node.inputs[0]);
  if (!by_channel(view, shape, per_channel, gain)) {
    view = l.require_view(node.inputs[0], default_layout(shape, 1));
  }
  l.define(node.outputs[0],
           scale_and_shift(l.builder, view, by_channel(view, shape, per_channel, gain).value(),
                           by_channel(view, shape, per_channel, shift).value()));
}

void lower_prelu(Lowering& l, const Node& node) {
  if (is_pointwise(l.source, node)) return lower_pointwise(l, node);
  const TensorId given = l.constant_input(node, 1, "its slopes");
  const View view = view_to_edit(l, node.inputs[0]);
  const auto slopes = constant_by_channel(l, view, l.shape(node.inputs[0]), given);
  if (!slopes) refuse("its slopes differ between pixels");
  l.define(node.outputs[0],
           l.builder.edit(view, [&](PendingLayer& layer, std::span<const int32_t> places) {
             return append_slope(layer, pick(*slopes, places));
           }));
}

}  // namespace cimc::inline frontend::importer
