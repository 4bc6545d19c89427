#include "frontend/lower/builder.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "support/error.h"
#include "support/overloaded.h"

namespace cimc::inline frontend::importer {
namespace {

bool picks(const Resample& resample) { return resample.y.taps == 1 && resample.x.taps == 1; }

/// Whether each output is one of the inputs, or zero.
bool only_copies(const FloatOp& op) {
  return std::visit(
      Overloaded{[](const FloatConv&) { return false; }, [](const Map&) { return true; },
                 [](const Pool& pool) { return pool.maximum; },
                 [](const Resample& resample) { return picks(resample); }},
      op);
}

Taps compose(const Taps& first, Taps second) {
  if (!first.phase.empty()) second.phase = pick(first.phase, second.index);
  for (auto [index, weight] : std::views::zip(second.index, second.weight)) {
    weight *= first.weight[index];
    index = first.index[index];
  }
  return second;
}

}  // namespace

std::vector<Part> to_parts(std::span<const Channel> channels) {
  std::vector<Part> parts;
  for (const Channel& channel : channels) {
    if (!parts.empty() && parts.back().value == channel.value) {
      Part& last = parts.back();
      if (last.count == 1 && channel.index >= last.first) last.step = channel.index - last.first;
      if (channel.index == last.first + last.count * last.step) {
        ++last.count;
        continue;
      }
    }
    parts.push_back({.value = channel.value, .first = channel.index, .count = 1});
  }
  return parts;
}

std::vector<int32_t> feeding_order(std::span<const Channel> channels) {
  std::vector<int32_t> given(channels.size());
  std::ranges::iota(given, 0);
  std::vector<int32_t> sorted = given;
  std::ranges::stable_sort(sorted, {}, [&](int32_t i) { return channels[i]; });
  const Channels in_order = pick(Channels(std::from_range, channels), sorted);
  return to_parts(in_order).size() < to_parts(channels).size() ? sorted : given;
}

Taps picking_taps(std::span<const int64_t> indices) {
  Taps taps;
  // A tap of weight zero points at its nearest real neighbour, so it reads nothing more.
  const auto first_real = std::ranges::find_if(indices, [](int64_t i) { return i >= 0; });
  int64_t nearest = first_real == indices.end() ? 0 : *first_real;
  for (const int64_t index : indices) {
    if (index >= 0) nearest = index;
    taps.index.push_back(static_cast<int32_t>(nearest));
    taps.weight.push_back(index >= 0 ? 1 : 0);
  }
  return taps;
}

std::vector<int64_t> count_to(int64_t size, int64_t first) {
  std::vector<int64_t> numbers(size);
  std::ranges::iota(numbers, first);
  return numbers;
}

bool PendingLayer::has_epilogue() const {
  const FloatEpilogue& epilogue = layer.epilogue;
  return !epilogue.gain.empty() || !epilogue.shift.empty() || epilogue.combine != Combine::kNone ||
         !epilogue.slope.empty() || std::isfinite(epilogue.low) || std::isfinite(epilogue.high) ||
         !function.empty();
}

ValueId GraphBuilder::add_value(std::string name, const Extent& extent) {
  values.push_back({.value = {.name = std::move(name), .extent = extent}});
  return static_cast<ValueId>(values.size() - 1);
}

View GraphBuilder::whole(ValueId value, Layout layout) const {
  View view{.layout = simplified(layout), .exclusive = values[value].layer != kAbsent};
  for (int32_t i = 0; i < values[value].value.extent.channels; ++i) {
    view.channels.push_back({value, i});
  }
  return view;
}

View GraphBuilder::add_constant(std::string name, std::span<const float> elements,
                                const Layout& layout) {
  const Extent extent = extent_of(layout);
  if (extent.images > 1) refuse("its constant differs between the images of a batch");
  if (!std::ranges::all_of(elements, [](float v) { return std::isfinite(v); })) {
    refuse("its constant is not finite");
  }
  Layout in_storage = layout;
  for (Digit& digit : in_storage) {
    if (digit.axis != Axis::kChannel) digit.stride *= extent.channels;
    if (digit.axis == Axis::kRow) digit.stride *= extent.cols;
  }
  const ValueId id = add_value(std::move(name), extent);
  std::vector<float>& stored = values[id].value.constant;
  stored.resize(elements.size());
  for (const auto [at, element] : std::views::zip(offsets(in_storage), elements))
    stored[at] = element;
  return whole(id, layout);
}

Channel GraphBuilder::zeros() {
  if (!zeros_) zeros_ = add_constant("zeros", std::array{0.0F}, {}).channels[0].value;
  return {*zeros_, 0};
}

std::optional<Coding> GraphBuilder::common_coding(const Channels& channels) const {
  std::optional<Coding> common;
  for (const Part& part : to_parts(channels)) {
    if (part.value == zeros_) continue;
    const std::optional<Coding> coding = values[part.value].coding();
    if (!coding || (common && common != coding)) return std::nullopt;
    common = coding;
  }
  return common;
}

ValueId GraphBuilder::add_layer(FloatOp op, const View& input, const Extent& output) {
  const ValueId id = add_value(origin.name, output);
  PendingValue& value = values[id];
  value.layer = static_cast<int32_t>(layers.size());
  if (only_copies(op)) value.inherited = common_coding(input.channels);
  for (const Channel& channel : input.channels) {
    value.stage = std::max(value.stage, values[channel.value].stage);
  }
  const Extent extent = input.extent();
  layers.push_back({.layer = {.name = origin.name,
                              .kind = origin.op,
                              .op = std::move(op),
                              .input = {.rows = extent.rows, .cols = extent.cols},
                              .output = id},
                    .input = input.channels,
                    .owns_input = input.exclusive});
  if (!layers.back().layer.has_weights()) layers.back().layer.light_nodes = {origin.name};
  return id;
}

View GraphBuilder::add_channelwise(FloatOp op, View input, Layout output) {
  const std::vector<int32_t> order = feeding_order(input.channels);
  input.channels = pick(input.channels, order);
  const ValueId id = add_layer(std::move(op), input, extent_of(output));
  View result = whole(id, std::move(output));
  for (int32_t i = 0; i < std::ssize(order); ++i) result.channels[order[i]] = {id, i};
  result.coding = input.coding;
  return result;
}

View GraphBuilder::add_resample(Resample resample, View input, Layout output) {
  const PendingLayer* before = resample.phases == 1 ? picker(input) : nullptr;
  const auto* first = before ? &std::get<Resample>(before->layer.op) : nullptr;
  if (first && (first->phases == 1 || picks(resample))) {
    const int64_t per_phase = std::ssize(before->input) / first->phases;
    Channels channels;
    for (int64_t phase = 0; phase < first->phases; ++phase) {
      for (const Channel& c : input.channels) {
        channels.push_back(before->input[phase * per_phase + c.index]);
      }
    }
    resample = {compose(first->y, resample.y), compose(first->x, resample.x), first->phases};
    const Operand& size = before->layer.input;
    input.layout =
        channels_first({input.extent().images, size.rows, size.cols, std::ssize(channels)});
    input.channels = std::move(channels);
    input.exclusive = input.exclusive && before->owns_input;
  }
  if (resample.phases == 1) return add_channelwise(std::move(resample), input, output);
  View result = whole(add_layer(std::move(resample), input, extent_of(output)), output);
  result.coding = input.coding;
  return result;
}

const PendingLayer* GraphBuilder::picker(const View& view) const {
  const ValueId id = view.channels.front().value;
  const PendingValue& value = values[id];
  if (value.layer == kAbsent || value.coding() != value.inherited ||
      std::ranges::any_of(view.channels, [&](const Channel& c) { return c.value != id; })) {
    return nullptr;
  }
  const PendingLayer& layer = layers[value.layer];
  const auto* resample = std::get_if<Resample>(&layer.layer.op);
  return resample && picks(*resample) && !layer.has_epilogue() ? &layer : nullptr;
}

std::optional<GraphBuilder::Cover> GraphBuilder::cover(const View& view) const {
  Cover result{view.channels.front().value, std::vector<int32_t>(view.channels.size(), kAbsent)};
  if (values[result.value].value.extent != view.extent()) return std::nullopt;
  for (const auto [place, channel] : std::views::enumerate(view.channels)) {
    if (channel.value != result.value || result.places[channel.index] != kAbsent)
      return std::nullopt;
    result.places[channel.index] = static_cast<int32_t>(place);
  }
  return result;
}

std::optional<GraphBuilder::Cover> GraphBuilder::open_cover(const View& view) const {
  const PendingValue& value = values[view.channels.front().value];
  if (!view.exclusive || value.layer == kAbsent || value.given) return std::nullopt;
  return cover(view);
}

std::optional<GraphBuilder::Cover> GraphBuilder::picked_from(const PendingLayer& layer) const {
  const auto* resample = std::get_if<Resample>(&layer.layer.op);
  if (!resample || !picks(*resample) || layer.has_epilogue() ||
      std::ranges::contains(resample->y.weight, 0) ||
      std::ranges::contains(resample->x.weight, 0)) {
    return std::nullopt;
  }
  const Extent extent{values[layer.layer.output].value.extent.images, layer.layer.input.rows,
                      layer.layer.input.cols, std::ssize(layer.input)};
  return open_cover({channels_first(extent), layer.input, layer.owns_input});
}

void GraphBuilder::note_edit(ValueId value) {
  values[value].value.source.reset();
  values[value].value.source_channels.clear();
  values[value].inherited.reset();
  PendingLayer& edited = layers[values[value].layer];
  FloatLayer& layer = edited.layer;
  if (layer.name == origin.name) return;
  layer.kind += "+" + origin.op;
  if (!layer.has_weights() || layer.epilogue.combine != Combine::kNone ||
      !edited.function.empty()) {
    layer.light_nodes.push_back(origin.name);
  }
}

bool GraphBuilder::try_edit(const View& view, bool reach_back, EpilogueEdit edit) {
  const std::optional<Cover> own = open_cover(view);
  if (!own) return false;
  PendingLayer& layer = layers[values[own->value].layer];
  if (std::optional<Cover> before = reach_back ? picked_from(layer) : std::nullopt) {
    for (int32_t& place : before->places) place = own->places[place % own->places.size()];
    if (edit(layers[values[before->value].layer], before->places)) {
      note_edit(before->value);
      values[own->value].value.source.reset();
      values[own->value].inherited.reset();
      return true;
    }
  }
  if (!edit(layer, own->places)) return false;
  note_edit(own->value);
  for (const Channel& channel : layer.operand) {
    values[own->value].stage = std::max(values[own->value].stage, values[channel.value].stage);
  }
  return true;
}

View GraphBuilder::edit(View view, EpilogueEdit edit) {
  if (try_edit(view, true, edit)) return view;
  view = add_channelwise(Map{}, view, view.layout);
  ensure(try_edit(view, false, edit), "an empty epilogue refused a step");
  return view;
}

void GraphBuilder::set_coding(ValueId value, Coding coding) {
  // The range of the codes often stands for a Relu, so the unquantized tensor is no longer its
  // source.
  values[value].given = coding;
  values[value].value.source.reset();
  const std::optional<Cover> before = picked_from(layers[values[value].layer]);
  if (!before) return;
  values[before->value].given = coding;
  values[before->value].value.source.reset();
}

}  // namespace cimc::inline frontend::importer
