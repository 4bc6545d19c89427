#include "tools/inspect/layers.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "support/error.h"

namespace cimc::inline tools {
namespace {

void require(bool holds, const DebugInfo::Layer& layer) {
  if (holds) return;
  throw Error(layer.name, "its debug information does not describe its output",
              "compile the model again");
}

/// For each element of the edge's extent, its index in the tensor.
std::vector<int64_t> edge_indices(const Edge& edge) {
  Shape strides(edge.view.size());
  std::exclusive_scan(edge.view.rbegin(), edge.view.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies{});
  std::vector<int64_t> indices{0};
  for (const int64_t axis : edge.order) {
    std::vector<int64_t> longer;
    longer.reserve(indices.size() * edge.view.at(axis));
    for (const int64_t base : indices) {
      for (int64_t i = 0; i < edge.view[axis]; ++i) longer.push_back(base + i * strides[axis]);
    }
    indices = std::move(longer);
  }
  return indices;
}

}  // namespace

std::vector<int64_t> find_layers(const DebugInfo& debug, const std::vector<std::string>& words) {
  std::set<int64_t> found;
  const auto add_all = [&](const std::function<bool(const std::string&)>& matches) {
    bool any = false;
    for (int64_t i = 0; i < std::ssize(debug.layers); ++i) {
      if (!matches(debug.layers[i].name) && !matches(debug.layers[i].tensor)) continue;
      found.insert(i);
      any = true;
    }
    return any;
  };
  const auto add_numbered = [&](const std::string& word) {
    for (int64_t i = 0; i < std::ssize(debug.layers); ++i) {
      if (word == std::to_string(i)) return found.insert(i), true;
    }
    return false;
  };
  for (const std::string& word : words) {
    if (add_all([&](const std::string& name) { return name == word; }) || add_numbered(word) ||
        add_all(
            [&](const std::string& name) { return fnmatch(word.c_str(), name.c_str(), 0) == 0; })) {
      continue;
    }
    throw Error(fmt::format("'{}'", word), "names no layer and no layer's output",
                "cimc dump --graph lists them; a tensor inside a fused layer is never stored");
  }
  return {found.begin(), found.end()};
}

Tensor dequantize(const DebugInfo::Layer& layer, const Tensor& codes) {
  const std::vector<float>& scale = layer.quantization.scale;
  require(!codes.shape.empty() && codes.shape.back() == std::ssize(scale), layer);
  Tensor result = cast(codes, DType::kFloat32);
  const std::span<float> values = result.as<float>();
  std::vector<float> origin = layer.quantization.origin;
  origin.resize(scale.size(), static_cast<float>(layer.quantization.zero));
  for (size_t pixel = 0; pixel < values.size(); pixel += scale.size()) {
    for (size_t c = 0; c < scale.size(); ++c) {
      values[pixel + c] = (values[pixel + c] - origin[c]) * scale[c];
    }
  }
  return result;
}

std::vector<int64_t> source_indices(const DebugInfo::Layer& layer) {
  const Edge& edge = layer.source.value();
  std::vector<int64_t> whole = edge_indices(edge);
  if (layer.source_channels.empty()) return whole;
  const Range channels{0, edge.extent.channels};
  require(!channels.empty() && std::ssize(whole) % channels.end == 0 &&
              std::ranges::all_of(layer.source_channels,
                                  [&](int32_t c) { return channels.contains(c); }),
          layer);
  std::vector<int64_t> indices;
  for (size_t pixel = 0; pixel < whole.size(); pixel += channels.end) {
    for (const int32_t channel : layer.source_channels) indices.push_back(whole[pixel + channel]);
  }
  return indices;
}

Tensor layer_tensor(const DebugInfo::Layer& layer, const Tensor& codes) {
  Tensor real = dequantize(layer, codes);
  const std::span<const float> values = real.as<float>();
  if (!layer.source || layer.source->extent != layer.output) return real;
  Shape shape = layer.source->tensor.shape;
  if (element_count(shape) != layer.output.size()) return real;
  // The last run of a fixed batch may have fewer images.
  if (!shape.empty()) shape[0] = shape[0] * codes.shape[0] / layer.output.images;
  const std::vector<int64_t> indices = source_indices(layer);
  require(element_count(shape) == std::ssize(values) && indices.size() >= values.size(), layer);
  Tensor twin = Tensor::zeros(DType::kFloat32, shape);
  for (size_t i = 0; i < values.size(); ++i) {
    require(Range{0, std::ssize(values)}.contains(indices[i]), layer);
    twin.as<float>()[indices[i]] = values[i];
  }
  return twin;
}

std::string to_string(Range range) { return fmt::format("{}:{}", range.begin, range.end); }

std::string to_string(const Box& box) {
  return fmt::format("rows {} cols {} channels {}", to_string(box.rows), to_string(box.cols),
                     to_string(box.channels));
}

}  // namespace cimc::inline tools
