// A quantized model's own scales. An integer tensor's view holds real numbers and remembers their
// coding, so a QuantizeLinear fixes the scale of a value and a DequantizeLinear changes nothing.

#include <algorithm>
#include <cmath>
#include <ranges>

#include "frontend/lower/operators.h"

namespace cimc::inline frontend::importer {
namespace {

Coding read_coding(const Lowering& l, const Node& node, DType type) {
  if (!is_byte(type)) refuse("its codes are not int8 or uint8");
  const TensorId scale = l.constant_input(node, 1, "its scale");
  const TensorId zero = l.constant_input(node, 2, "its zero point");
  if (element_count(l.shape(scale)) != 1) refuse("it has more than one scale");
  Coding coding{l.source.floats(scale)[0], plain_coding(type).zero};
  if (zero != kAbsent) coding.zero += static_cast<int32_t>(l.source.integers(zero).at(0));
  if (!std::isnormal(coding.scale) || coding.scale < 0)
    refuse("its scale is not a positive number");
  return coding;
}

/// Lets an Edge apply the coding, if the tensor is on the host and has no other.
bool defer(Lowering& l, const Node& node, Coding coding) {
  if (l.on_accelerator(node.inputs[0])) return false;
  HostView view = *l.host_view(node.inputs[0]);
  if (view.coding.value_or(coding) != coding) return false;
  view.coding = coding;
  l.define(node.outputs[0], std::move(view));
  return true;
}

/// How many readers the node's input has, if they all quantize it alike; otherwise 1.
size_t like_readers(const Lowering& l, const Node& node, Coding coding) {
  const auto& readers = l.source[node.inputs[0]].readers;
  const bool alike = std::ranges::all_of(readers, [&](NodeId id) {
    const Node& reader = l.source.nodes[id];
    return reader.is("QuantizeLinear") && reader.inputs[0] == node.inputs[0] &&
           read_coding(l, reader, l.source[reader.outputs[0]].type) == coding;
  });
  return alike ? readers.size() : 1;
}

/// Gives each of the view's values the coding where it can, and copies the other channels.
View recode(GraphBuilder& builder, View view, Coding coding) {
  View others{.layout = view.layout};
  std::vector<size_t> places;
  for (const auto [place, channel] : std::views::enumerate(view.channels)) {
    const PendingValue& value = builder.values[channel.value];
    if (view.exclusive && value.layer != kAbsent && !value.given) {
      builder.set_coding(channel.value, coding);
    }
    if (value.coding() == coding) continue;
    others.channels.push_back(channel);
    places.push_back(place);
  }
  if (!places.empty()) {
    Extent extent = view.extent();
    extent.channels = std::ssize(places);
    others.layout = channels_first(extent);
    const View copied = builder.add_channelwise(Map{}, others, others.layout);
    builder.values[copied.channels[0].value].given = coding;
    for (const auto [place, channel] : std::views::zip(places, copied.channels)) {
      view.channels[place] = channel;
    }
  }
  view.coding = coding;
  return view;
}

void decode(Lowering& l, const Node& node, Coding coding) {
  if (defer(l, node, coding)) return;
  View view = l.view(node.inputs[0]);
  if (const Coding old = view.coding.value(); old != coding) {
    // The same codes, with another meaning.
    view.exclusive = false;
    view = scale_and_shift(l.builder, view, {coding.scale / old.scale},
                           {static_cast<float>(old.zero - coding.zero) * coding.scale});
    view = recode(l.builder, std::move(view), coding);
  }
  view.coding.reset();
  l.define(node.outputs[0], std::move(view));
}

}  // namespace

void lower_quantize(Lowering& l, const Node& node) {
  const Coding coding = read_coding(l, node, l.source[node.outputs[0]].type);
  if (defer(l, node, coding)) return;
  View view = l.view(node.inputs[0], like_readers(l, node, coding));
  view = recode(l.builder, std::move(view), coding);
  view.exclusive = false;  // Its numbers are fixed now.
  l.define(node.outputs[0], std::move(view));
}

void lower_dequantize(Lowering& l, const Node& node) {
  if (!is_float(l.source[node.outputs[0]].type)) refuse("its result is not a plain float");
  decode(l, node, read_coding(l, node, l.source[node.inputs[0]].type));
}

void lower_cast(Lowering& l, const Node& node) {
  const DType from = l.source[node.inputs[0]].type, to = l.source[node.outputs[0]].type;
  if (from != to && !is_float(to)) refuse("its result is not a plain float");
  if (from == to || is_float(from)) return lower_reshape(l, node);
  decode(l, node, plain_coding(from));
}

}  // namespace cimc::inline frontend::importer
