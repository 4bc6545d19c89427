#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "frontend/lower/operators.h"

namespace cimc::inline frontend::importer {
namespace {

/// How many times a ConvTranspose's weights may grow with the zeros of its sub-pixel form.
constexpr double kMaxSubPixelGrowth = 1024;

/// Where a Conv's weights are in the source's tensor: output `o` has the weight for input channel
/// `c` of its group and tap `t` at `o * stride + offsets[c * taps + t]`.
struct Filters {
  std::span<const float> elements;  // Empty if they are not wanted.
  int64_t outputs = 0, stride = 0;
  std::vector<int64_t> offsets;
  std::vector<float> scales;  // What the source model stored them with: none, one, or one each.
};

/// Keeps a weight tensor's floats alive, if the lowering wants them.
class Weights {
 public:
  Weights(const Lowering& l, TensorId id) : scales(l.source[id].constant->scales) {
    if (l.with_weights) floats_.emplace(l.source[id]);
  }
  std::span<const float> elements() const { return floats_ ? floats_->span() : std::span<float>{}; }
  const std::vector<float>& scales;

 private:
  std::optional<Floats> floats_;
};

void append_filters(const Filters& filters, Range outputs, const std::vector<int64_t>& offsets,
                    std::vector<float>& weights) {
  const int64_t length = std::ssize(offsets);
  const float* from = filters.elements.data() + outputs.begin * filters.stride;
  if (filters.stride == length && std::ranges::is_sorted(offsets)) {
    weights.insert(weights.end(), from, from + outputs.size() * length);
    return;
  }
  weights.resize(weights.size() + outputs.size() * length);
  float* to = std::to_address(weights.end()) - outputs.size() * length;
  constexpr int64_t kBlock = 16;  // A transposed matrix is then read in whole cache lines.
  for (int64_t block = 0; block < outputs.size(); block += kBlock) {
    const int64_t end = std::min(block + kBlock, outputs.size());
    for (int64_t i = 0; i < length; ++i) {
      for (int64_t o = block; o < end; ++o)
        to[o * length + i] = from[o * filters.stride + offsets[i]];
    }
  }
}

/// Whether each output's weights are int8 codes times its scale.
bool fit_scales(std::span<const float> weights, std::span<const float> scales) {
  const size_t length = weights.size() / scales.size();
  for (size_t o = 0; o < scales.size(); ++o) {
    if (!(scales[o] > 0)) return false;
    for (const float weight : weights.subspan(o * length, length)) {
      const float code = weight / scales[o], whole = std::nearbyint(code);
      constexpr float kTolerance = 0.1F;  // Leaves room for the rounding of a float16.
      if (!(std::abs(code - whole) < kTolerance) || whole < -128 || whole > 127) return false;
    }
  }
  return true;
}

/// Adds the layer, with its input channels in the order that is cheapest to feed and its weights to
/// match. The result lies channels first.
View add_conv(Lowering& l, const Node& node, Plane plane, int64_t groups, const Filters& filters) {
  plane = without_padding(l.builder, std::move(plane));
  FloatConv conv{.y = plane.y.window, .x = plane.x.window, .groups = groups};
  const Channels channels = std::exchange(plane.view.channels, {});
  const int64_t group_inputs = std::ssize(channels) / groups;
  const int64_t group_outputs = filters.outputs / groups;
  const int64_t taps = conv.y.kernel * conv.x.kernel;
  const std::vector<int32_t> group_order =
      feeding_order(group_inputs == 1 ? channels : Channels(groups));

  std::vector<int64_t> sources;  // The source model's output for each of ours.
  if (!filters.elements.empty()) conv.weights.reserve(filters.outputs * group_inputs * taps);
  for (const int64_t group : group_order) {
    const auto inputs = std::span(channels).subspan(group * group_inputs, group_inputs);
    std::vector<int64_t> offsets;
    for (const int32_t input : feeding_order(inputs)) {
      plane.view.channels.push_back(inputs[input]);
      offsets.append_range(std::span(filters.offsets).subspan(input * taps, taps));
    }
    const Range outputs{group * group_outputs, (group + 1) * group_outputs};
    sources.append_range(std::views::iota(outputs.begin, outputs.end));
    if (!filters.elements.empty()) append_filters(filters, outputs, offsets, conv.weights);
  }
  if (filters.scales.size() == 1) conv.weight_scale.assign(filters.outputs, filters.scales[0]);
  if (std::ssize(filters.scales) == filters.outputs)
    conv.weight_scale = pick(filters.scales, sources);
  if (!conv.weight_scale.empty() && !fit_scales(conv.weights, conv.weight_scale)) {
    conv.weight_scale.clear();
  }

  const Extent extent = plane.output(filters.outputs);
  const ValueId id = l.builder.add_layer(std::move(conv), plane.view, extent);
  l.builder.layers.back().layer.macs = count_macs(l.source, node);
  View result = l.builder.whole(id, channels_first(extent));
  for (int32_t i = 0; i < filters.outputs; ++i) result.channels[sources[i]] = {id, i};
  return result;
}

/// Checks a Conv's or ConvTranspose's weights and bias against its input, and gives its groups.
int64_t check_convolution(const Lowering& l, const Node& node) {
  const Shape &x = l.shape(node.inputs[0]), &w = l.shape(node.inputs[1]);
  const int64_t groups = node.integer("group", 1);
  if (groups < 1 || groups > x[1] || w[0] % groups != 0 ||
      x[1] != (node.is("Conv") ? w[1] * groups : w[0])) {
    l.source.reject(node, fmt::format("weights of shape {} with group={} do not suit an input of "
                                      "shape {}",
                                      to_string(w), groups, to_string(x)));
  }
  const int64_t outputs = l.shape(node.outputs[0])[1];
  if (node.input(2) != kAbsent && element_count(l.shape(node.inputs[2])) != outputs) {
    l.source.reject(node, fmt::format("its bias of shape {} does not suit {} output channels",
                                      to_string(l.shape(node.inputs[2])), outputs));
  }
  l.constant_input(node, 1, "its weights");
  l.constant_input(node, 2, "its bias");
  return groups;
}

/// One axis of a ConvTranspose as a Conv with `stride` times the outputs. Position `stride * q + p`
/// of the unpadded result is output `p` of the Conv at `q`.
struct SubPixelAxis {
  explicit SubPixelAxis(const SlidingAxis& axis) : source(axis.window) {
    const int64_t reach = (source.span() - 1) / source.stride;
    const int64_t dilation =
        source.dilation % source.stride == 0 ? source.dilation / source.stride : 1;
    const int64_t first = std::min(source.pad_before / source.stride, reach);
    conv = {.window = {reach / dilation + 1, 1, dilation, reach - first},
            .input = axis.input,
            .output = (axis.output - 1 + source.pad_before) / source.stride - first + 1};
    kept = count_to(axis.output, source.pad_before - first * source.stride);
  }

  int64_t phase(int64_t tap) const { return tap * source.dilation % source.stride; }
  int64_t conv_tap(int64_t tap) const {
    return conv.window.kernel - 1 - tap * source.dilation / source.stride / conv.window.dilation;
  }
  int64_t size() const { return conv.output * source.stride; }

  Window source;
  SlidingAxis conv;
  std::vector<int64_t> kept;  // The positions that the padding leaves.
};

/// From [input][output of group][y][x] to [group][y phase][x phase][output][input of group][y][x].
std::vector<float> sub_pixel_weights(std::span<const float> weights, const Shape& shape,
                                     int64_t groups, const SubPixelAxis& y, const SubPixelAxis& x) {
  const int64_t inputs = shape[0] / groups, outputs = shape[1];
  const int64_t rows = y.conv.window.kernel, cols = x.conv.window.kernel;
  std::vector<float> result(shape[0] * outputs * y.source.stride * x.source.stride * rows * cols);
  auto weight = weights.begin();
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t o = 0; o < outputs; ++o) {
      for (int64_t ky = 0; ky < y.source.kernel; ++ky) {
        for (int64_t kx = 0; kx < x.source.kernel; ++kx) {
          const int64_t block =
              (i / inputs * y.source.stride + y.phase(ky)) * x.source.stride + x.phase(kx);
          const int64_t filter = (block * outputs + o) * inputs + i % inputs;
          result[(filter * rows + y.conv_tap(ky)) * cols + x.conv_tap(kx)] = *weight++;
        }
      }
    }
  }
  return result;
}

/// The axis that a product sums over goes on the channels, and the last two others on the pixels.
Layout token_layout(const Shape& shape, int64_t depth_axis) {
  Layout layout;
  std::vector<size_t> others;
  for (const auto [axis, size] : std::views::enumerate(shape)) {
    if (axis != depth_axis && size > 1) others.push_back(layout.size());
    layout.push_back({size, axis == depth_axis ? Axis::kChannel : Axis::kImage});
  }
  if (others.size() > 1) layout[others.back()].axis = Axis::kCol;
  if (!others.empty()) layout[others[std::max<size_t>(others.size(), 2) - 2]].axis = Axis::kRow;
  return simplified(renumbered(layout, Axis::kImage));
}

/// Whether a Conv can sum over these digits: all channels, and the rows and columns whole or not at
/// all.
bool is_a_kernel(const Layout& digits, const Extent& extent) {
  const Extent kernel = extent_of(digits);
  return kernel.images == 1 && kernel.channels == extent.channels &&
         (kernel.rows == 1 || kernel.rows == extent.rows) &&
         (kernel.cols == 1 || kernel.cols == extent.cols);
}

/// Which factor of a product is the constant, and how both lie.
struct Product {
  TensorId data = kAbsent, weights = kAbsent;
  int64_t depth_axis = 0;    // Of the data.
  bool depth_first = false;  // The weights are [depth][output], not [output][depth].
  bool swaps_result = false;
};

Product find_product(const Lowering& l, const Node& node) {
  const bool flip_a = node.integer("transA", 0) != 0, flip_b = node.integer("transB", 0) != 0;
  const TensorId a = node.inputs[0], b = node.inputs[1];
  if (!l.source.is_constant(a) && !l.source.is_constant(b)) {
    refuse("neither factor is a constant, so it has no weights for the arrays");
  }
  if (l.source.is_constant(b)) {
    return {a, b, flip_a ? 0 : std::ssize(l.shape(a)) - 1, !flip_b, flip_a};
  }
  return {b, a, flip_b ? 1 : std::max<int64_t>(std::ssize(l.shape(b)) - 2, 0), flip_a, flip_b};
}

}  // namespace

void lower_conv(Lowering& l, const Node& node) {
  const int64_t groups = check_convolution(l, node);
  Plane plane = find_plane(l, node);
  const Weights weights(l, node.inputs[1]);
  const Shape& shape = l.shape(node.inputs[1]);
  const int64_t length = element_count(shape) / shape[0];
  View result = add_conv(l, node, std::move(plane), groups,
                         {weights.elements(), shape[0], length, count_to(length), weights.scales});
  if (node.input(2) != kAbsent) {
    result = scale_and_shift(l.builder, result, {1}, l.source.floats(node.inputs[2]));
  }
  l.define(node.outputs[0], std::move(result));
}

void lower_conv_transpose(Lowering& l, const Node& node) {
  const int64_t groups = check_convolution(l, node);
  Plane plane = find_plane(l, node);
  const SubPixelAxis y(plane.y), x(plane.x);
  const Shape& w = l.shape(node.inputs[1]);
  const int64_t phases = y.source.stride * x.source.stride, per_group = w[1];
  const Shape filter{w[0] / groups, y.conv.window.kernel, x.conv.window.kernel};
  const double growth = static_cast<double>(phases) * static_cast<double>(filter[1] * filter[2]) /
                        static_cast<double>(y.source.kernel * x.source.kernel);
  if (growth > kMaxSubPixelGrowth) refuse("its strides or dilations dwarf its kernel");

  const Weights weights(l, node.inputs[1]);
  std::vector<float> spread;
  if (l.with_weights) spread = sub_pixel_weights(weights.elements(), w, groups, y, x);
  Filters filters{spread, groups * phases * per_group, element_count(filter),
                  count_to(element_count(filter))};
  for (int64_t o = 0; o < filters.outputs && !weights.scales.empty(); ++o) {
    filters.scales.push_back(weights.scales[o % weights.scales.size()]);
  }
  const int64_t images = plane.view.extent().images;
  View result = add_conv(l, node, {plane.view, y.conv, x.conv}, groups, filters);
  result.layout = simplified({{images, Axis::kImage},
                              {groups, Axis::kChannel, phases * per_group},
                              {per_group, Axis::kChannel},
                              {y.conv.output, Axis::kRow},
                              {y.source.stride, Axis::kChannel, x.source.stride * per_group},
                              {x.conv.output, Axis::kCol},
                              {x.source.stride, Axis::kChannel, per_group}});
  Shape shape{images, groups * per_group, y.size(), x.size()};
  if (node.input(2) != kAbsent) {
    const auto bias = by_channel(result, shape, {shape[1], 1, 1}, l.source.floats(node.inputs[2]));
    result = scale_and_shift(l.builder, result, {1}, bias.value());
  }
  if (y.size() != plane.y.output || x.size() != plane.x.output) {
    const Layout upright = channels_first({images, y.size(), x.size(), shape[1]});
    result = rearrange(l.builder, result, upright).value();
    result = take(l.builder, take(l.builder, result, shape, 2, y.kept), shape, 3, x.kept);
  }
  l.define(node.outputs[0], std::move(result));
}

void lower_matmul(Lowering& l, const Node& node) {
  const Product product = find_product(l, node);
  const Shape &shape = l.shape(product.data), &w = l.shape(product.weights);
  if (w.size() > 2 && element_count({w.begin(), w.end() - 2}) > 1) {
    refuse("its weights are a batch of matrices");
  }
  const int64_t depth = shape[product.depth_axis], outputs = element_count(w) / depth;
  if (depth != w[product.depth_first && w.size() > 1 ? w.size() - 2 : w.size() - 1]) {
    l.source.reject(node, fmt::format("weights of shape {} do not suit an input of shape {}",
                                      to_string(w), to_string(shape)));
  }

  View view;
  std::optional<std::vector<Layout>> axes;
  if (l.on_accelerator(product.data)) {
    view = with_channels_in_order(l.view(product.data));
    axes = split_by_axis(view.layout, shape);
  }
  if (!axes || !is_a_kernel((*axes)[product.depth_axis], view.extent())) {
    view = l.require_view(product.data, token_layout(shape, product.depth_axis));
    axes = split_by_axis(view.layout, shape);
  }

  // After a Flatten, the kernel is the whole map.
  Layout in_filter = (*axes)[product.depth_axis];
  const Extent kernel = extent_of(in_filter), extent = view.extent();
  for (Digit& digit : in_filter) {
    if (digit.axis != Axis::kCol) digit.stride *= kernel.cols;
    if (digit.axis == Axis::kChannel) digit.stride *= kernel.rows;
  }
  const Weights weights(l, product.weights);
  Filters filters{weights.elements(), outputs, product.depth_first ? 1 : depth,
                  std::vector<int64_t>(depth), weights.scales};
  for (const auto [k, place] : std::views::enumerate(offsets(in_filter))) {
    filters.offsets[place] = product.depth_first ? k * outputs : k;
  }
  const auto whole = [](int64_t taps, int64_t size) {
    return SlidingAxis{.window = {.kernel = taps}, .input = size, .output = size / taps};
  };
  View result =
      add_conv(l, node, {view, whole(kernel.rows, extent.rows), whole(kernel.cols, extent.cols)}, 1,
               filters);

  (*axes)[product.depth_axis] = {{outputs, Axis::kChannel}};
  if (product.swaps_result) std::ranges::reverse(*axes);
  result.layout = simplified(join(*axes));
  result = scale_and_shift(l.builder, result, {node.real("alpha", 1)}, {0});
  if (node.input(2) != kAbsent) {
    result = add_tensor(l, result, l.shape(node.outputs[0]), node.inputs[2], node.real("beta", 1));
  }
  l.define(node.outputs[0], std::move(result));
}

}  // namespace cimc::inline frontend::importer
