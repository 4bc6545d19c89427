#include "frontend/lower/lowering.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "frontend/source/window.h"
#include "support/error.h"

namespace cimc::inline frontend::importer {
namespace {

bool mixes_channels_and_pixels(const Layout& digits) {
  const size_t on_channels = digits_on(digits, Axis::kChannel).size();
  return on_channels > 0 && on_channels < digits.size();
}

/// The layout that the root must have for `view` to have the layout `target`.
std::optional<Layout> root_layout(const HostView& view, const Layout& target) {
  const std::optional<Alignment> digits = align(view.layout, target);
  if (!digits) return std::nullopt;
  std::vector<int64_t> order = count_to(std::ssize(digits->to));
  std::ranges::sort(order, std::greater{}, [&](int64_t i) { return digits->from[i].stride; });
  return pick(digits->to, order);
}

}  // namespace

Coding plain_coding(DType type) { return {.scale = 1, .zero = type == DType::kInt8 ? 128 : 0}; }

Shape transpose_order(const Node& node, int64_t rank) {
  return node.integers("perm", {std::from_range, std::views::reverse(count_to(rank))});
}

Lowering::Lowering(SourceGraph& source, bool with_weights)
    : source(source),
      with_weights(with_weights),
      settled(source.nodes.size()),
      places_(source.tensors.size()) {
  for (const TensorId id : source.inputs) make_root(id, 0);
  find_channel_axes();
}

/// An NHWC input may pass several operators before the Transpose that shows where its channels are.
void Lowering::find_channel_axes() {
  for (const Node& node : std::views::reverse(source.nodes)) {
    const TensorId output = node.writes().front();
    for (const TensorId input : node.reads()) {
      if (!source[input].shape || !source[output].shape) continue;
      const int64_t rank = std::ssize(shape(input));
      std::optional<int64_t> axis = places_[output].channel_axis;
      if (slides(node) || node.op.starts_with("Global") || node.is("BatchNormalization")) {
        axis = 1;
      } else if (node.is("MatMul")) {
        axis = rank - 1;
      } else if (rank != std::ssize(shape(output))) {
        axis.reset();
      } else if (axis && node.is("Transpose")) {
        axis = transpose_order(node, rank).at(*axis);
      }
      if (axis && *axis >= 0 && *axis < rank) places_[input].channel_axis = axis;
    }
  }
}

Layout Lowering::usual_layout(TensorId id) const {
  return default_layout(shape(id), places_[id].channel_axis.value_or(shape(id).size() > 1 ? 1 : 0));
}

TensorId Lowering::constant_input(const Node& node, size_t input, std::string_view what) const {
  const TensorId id = node.input(input);
  if (id == kAbsent || (source.is_constant(id) && is_plain(source[id].type))) return id;
  refuse(fmt::format("it needs {} to be constant", what));
}

View Lowering::view(TensorId id, size_t readers) {
  if (!on_accelerator(id)) return enter(id, usual_layout(id));
  View result = *places_[id].view;
  result.exclusive = result.exclusive && !source[id].output && source[id].readers.size() <= readers;
  return result;
}

View Lowering::tidy_view(TensorId id, size_t readers) {
  View result = view(id, readers);
  const auto axes = split_by_axis(result.layout, shape(id));
  if (shape(id).size() < 3 || (axes && std::ranges::none_of(*axes, mixes_channels_and_pixels))) {
    return result;
  }
  return try_view(id, usual_layout(id), readers).value_or(result);
}

std::optional<View> Lowering::try_view(TensorId id, const Layout& layout, size_t readers) {
  if (!on_accelerator(id)) return enter(id, layout);
  const size_t layers = builder.layers.size();
  const View before = view(id, readers);
  std::optional<View> after = rearrange(builder, before, layout);
  if (!after || builder.layers.size() == layers) return after;
  define(id, *after);  // Other readers will want the same.
  return view(id, readers);
}

View Lowering::require_view(TensorId id, const Layout& layout) {
  if (std::optional<View> arranged = try_view(id, layout)) return *arranged;
  const TensorId copy = source.add_tensor(source[id].name + "/relaid");
  source[copy].type = source[id].type;
  source[copy].shape = source[id].shape;
  places_.resize(source.tensors.size());
  run_on_host({.name = source[copy].name, .op = "Identity", .inputs = {id}, .outputs = {copy}},
              fmt::format("'{}' needs a layout of '{}' that the accelerator cannot make",
                          builder.origin.name, source[id].name));
  const View& before = *places_[id].view;
  const std::optional<GraphBuilder::Cover> whole = builder.cover(before);
  places_[copy].host_view->coding = whole ? builder.values[whole->value].coding() : before.coding;
  return enter(copy, layout);
}

void Lowering::define(TensorId id, View view) {
  const SourceTensor& tensor = source[id];
  const std::optional<GraphBuilder::Cover> whole = builder.cover(view);
  if (whole && builder.values[whole->value].layer != kAbsent) {
    FloatValue& value = builder.values[whole->value].value;
    // A tensor of the value's own codes serves as its source until one of real numbers comes.
    const bool has_source = value.source && is_float(value.source->tensor.type);
    const bool holds_codes = view.coding && view.coding == builder.values[whole->value].coding();
    if (!has_source) value.name = tensor.name;
    if (!has_source && tensor.original && (is_float(tensor.type) || holds_codes)) {
      value.source = make_edge(tensor.info(), view.layout);
      value.source_channels = whole->places;
      if (std::ranges::is_sorted(whole->places)) value.source_channels.clear();
    }
  }
  places_[id].view = std::move(view);
}

View Lowering::enter(TensorId id, const Layout& layout) {
  if (source.is_constant(id)) {
    if (!is_float(source[id].type)) refuse("it joins constant integers");
    return builder.add_constant(source[id].name, Floats(source[id]).span(), layout);
  }
  HostView from = *host_view(id);
  if (!root_layout(from, layout)) {
    bring_to_host(id);
    from.root = id;
    from.layout = {{element_count(shape(id))}};
  }
  const DType root_type = source[from.root].type;
  if (is_byte(root_type) && !from.coding) from.coding = plain_coding(root_type);
  const Edge edge = make_edge(source[from.root].info(), *root_layout(from, layout));

  std::vector<ValueId>& entered = places_[from.root].entered;
  auto known = std::ranges::find_if(entered, [&](ValueId value) {
    const Edge& other = *builder.values[value].input;
    return other.view == edge.view && other.order == edge.order && other.extent == edge.extent &&
           builder.values[value].given == from.coding;
  });
  if (known == entered.end()) {
    known = entered.insert(known, builder.add_value(edge.tensor.name, edge.extent));
    PendingValue& value = builder.values[*known];
    value.input = edge;
    value.given = from.coding;
    value.stage = *places_[from.root].named_from;
  }
  View result = builder.whole(*known, layout);
  if (is_byte(source[id].type)) result.coding = from.coding;
  return result;
}

void Lowering::leave(TensorId id) {
  View held = *places_[id].view;
  const auto is_a_layers_output = [&] {
    const std::optional<GraphBuilder::Cover> whole = builder.cover(held);
    return whole && std::ranges::is_sorted(whole->places) &&
           builder.values[whole->value].layer != kAbsent;
  };
  if (!is_a_layers_output()) held = with_channels_in_order(held);
  if (!is_a_layers_output()) {
    const GraphBuilder::Origin origin = std::exchange(builder.origin, {source[id].name, "Copy"});
    held.channels = builder.whole(builder.add_layer(Map{}, held, held.extent()), {}).channels;
    builder.origin = origin;
  }
  PendingValue& value = builder.values[held.channels.front().value];
  if (held.coding) value.given = held.coding;
  value.outputs.push_back(make_edge(source[id].info(), held.layout));
  places_[id].named_from = value.stage + 1;
}

void Lowering::make_root(TensorId id, int32_t stage) {
  places_[id].named_from = stage;
  if (places_[id].host_view) return;  // Edges can still make it from its own root.
  places_[id].host_view = {.root = id};
  if (source[id].has_fixed_shape()) places_[id].host_view->layout = {{element_count(shape(id))}};
}

std::optional<int32_t> Lowering::host_stage(TensorId id) const {
  if (!host_view(id) || !places_[host_view(id)->root].made_on_host) return std::nullopt;
  return places_[host_view(id)->root].named_from;
}

int32_t Lowering::ready_for_host(TensorId id) const {
  if (!on_accelerator(id)) return host_stage(id).value_or(0);
  int32_t stage = 0;
  for (const Channel& channel : places_[id].view->channels) {
    stage = std::max(stage, builder.values[channel.value].stage);
  }
  return stage + 1;
}

void Lowering::run_on_host(Node node, std::string reason) {
  int32_t stage = 0;
  for (const TensorId id : node.reads()) {
    bring_to_host(id);
    stage = std::max(stage, places_[id].named_from.value_or(0));
  }
  for (const TensorId id : node.writes()) {
    make_root(id, stage);
    places_[id].made_on_host = true;
  }
  host_nodes.push_back({std::move(node), std::move(reason), stage});
}

void Lowering::bring_to_host(TensorId id) {
  if (source.is_constant(id) || places_[id].named_from) return;
  if (on_accelerator(id)) return leave(id);
  std::vector<const Node*> chain;
  for (TensorId at = id; !places_[at].named_from; at = chain.back()->inputs[0]) {
    chain.push_back(&source.nodes[source[at].producer]);
  }
  for (const Node* node : std::views::reverse(chain)) {
    run_on_host(*node, "its input and its reader are both on the host");
  }
}

}  // namespace cimc::inline frontend::importer
