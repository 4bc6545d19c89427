#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "frontend/lower/operators.h"

namespace cimc::inline frontend::importer {
namespace {

constexpr int32_t kUnit = 2048;  // A linear tap's weight of 1.

struct ResizedAxis {
  int64_t input = 1, output = 1;
  float scale = 1;

  bool changes() const { return input != output || scale != 1; }
};

/// Where an output lies among the inputs. In float32, since ties must fall as in ONNX Runtime.
float source_position(std::string_view mode, const ResizedAxis& axis, int64_t output) {
  const auto x = static_cast<float>(output);
  const auto in = static_cast<float>(axis.input), out = static_cast<float>(axis.output);
  const float centred = (x + 0.5F) / axis.scale - 0.5F;
  if (mode == "half_pixel") return centred;
  if (mode == "pytorch_half_pixel") return out > 1 ? centred : 0;
  if (mode == "half_pixel_symmetric") return in / 2 * (1 - out / (axis.scale * in)) + centred;
  if (mode == "asymmetric") return x / axis.scale;
  if (mode == "align_corners") return out > 1 ? x * (in - 1) / (out - 1) : 0;
  if (mode == "tf_half_pixel_for_nn") return (x + 0.5F) / axis.scale;
  refuse(fmt::format("it places its pixels by '{}'", mode));
}

float nearest(std::string_view mode, float position) {
  const float below = std::floor(position);
  if (mode == "floor") return below;
  if (mode == "ceil") return std::ceil(position);
  if (mode == "round_prefer_ceil") return position - below >= 0.5F ? below + 1 : below;
  return position - below > 0.5F ? below + 1 : below;
}

Taps resize_taps(const Node& node, const ResizedAxis& axis) {
  if (!axis.changes()) return picking_taps(count_to(axis.input));
  const std::string placing = node.text("coordinate_transformation_mode", "half_pixel");
  const std::string rounding = node.text("nearest_mode", "round_prefer_floor");
  const bool blends = node.text("mode", "nearest") == "linear" && axis.input > 1;
  const auto last = static_cast<int32_t>(axis.input - 1);
  Taps taps{.taps = blends ? 2 : 1};
  for (int64_t o = 0; o < axis.output; ++o) {
    const float position =
        std::clamp(source_position(placing, axis, o), 0.0F, static_cast<float>(last));
    const auto below = static_cast<int32_t>(blends ? position : nearest(rounding, position));
    taps.index.push_back(below);
    if (!blends) {
      taps.weight.push_back(1);
      continue;
    }
    const auto weight = static_cast<int32_t>(std::lround((position - below) * kUnit));
    taps.index.push_back(std::min(below + 1, last));
    taps.weight.insert(taps.weight.end(), {kUnit - weight, weight});
  }
  return taps;
}

std::vector<ResizedAxis> resized_axes(const Lowering& l, const Node& node) {
  const Shape &input = l.shape(node.inputs[0]), &output = l.shape(node.outputs[0]);
  std::vector<ResizedAxis> axes;
  for (size_t i = 0; i < input.size(); ++i) {
    axes.push_back({input[i], output[i], static_cast<float>(output[i]) / input[i]});
  }
  const TensorId scales = l.constant_input(node, 2, "its scales");
  if (scales == kAbsent) return axes;
  const Shape named = node.integers("axes", count_to(std::ssize(axes)));
  for (const auto [axis, scale] : std::views::zip(named, l.source.floats(scales))) {
    axes[wrap_axis(axis, std::ssize(axes))].scale = scale;
  }
  return axes;
}

}  // namespace

void lower_resize(Lowering& l, const Node& node) {
  const TensorId input = node.inputs[0];
  std::vector<ResizedAxis> axes = resized_axes(l, node);
  const std::string mode = node.text("mode", "nearest");
  if (mode != "nearest" && mode != "linear") refuse(fmt::format("its mode is '{}'", mode));

  if (node.text("keep_aspect_ratio_policy", "stretch") != "stretch") {
    refuse("it keeps the aspect ratio");
  }
  if (node.text("coordinate_transformation_mode", "") == "tf_crop_and_resize") refuse("it crops");
  if (node.integer("antialias", 0) != 0 &&
      std::ranges::any_of(axes, [](const ResizedAxis& axis) { return axis.scale < 1; })) {
    refuse("it antialiases");
  }
  if (l.shape(input) == l.shape(node.outputs[0])) return l.define(node.outputs[0], l.view(input));

  // Find the images, the channels, the rows and the columns.
  if (axes.size() == 2) axes.insert(axes.begin(), 2, {});
  if (axes.size() == 3) axes.emplace_back();
  const bool channels_last = axes.size() == 4 && axes[1].changes();
  if (axes.size() != 4 || axes[0].changes() || (channels_last && axes[3].changes())) {
    refuse("it resizes more than the rows and columns");
  }
  const size_t y = channels_last ? 1 : 2, x = y + 1;
  const Extent lies = l.on_accelerator(input) ? l.view(input).extent() : Extent{};
  if ((axes[y].input == 1 && axes[y].output == 1 && lies.cols == 1 && lies.rows > 1) ||
      (axes[x].input == 1 && axes[x].output == 1 && lies.rows == 1 && lies.cols > 1)) {
    std::swap(axes[y], axes[x]);  // One-dimensional data stays on the axis where it is.
  }
  Shape from, to;
  for (const ResizedAxis& axis : axes) {
    from.push_back(axis.input);
    to.push_back(axis.output);
  }

  Resample resample{resize_taps(node, axes[y]), resize_taps(node, axes[x])};
  const int32_t unit = (resample.y.taps > 1 ? kUnit : 1) * (resample.x.taps > 1 ? kUnit : 1);
  const int64_t channel_axis = channels_last ? 3 : 1;
  View result = l.builder.add_resample(std::move(resample),
                                       l.require_view(input, default_layout(from, channel_axis)),
                                       default_layout(to, channel_axis));
  result = scale_and_shift(l.builder, result, {1.0F / static_cast<float>(unit)}, {0});
  if (result.coding) l.builder.values[result.channels[0].value].given = result.coding;
  l.define(node.outputs[0], std::move(result));
}

}  // namespace cimc::inline frontend::importer
