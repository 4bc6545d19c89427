#include "frontend/export/bands.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>

#include "support/overloaded.h"

namespace cimc::inline frontend {
namespace {

/// Halos grow with each layer. A run ends before they add half to its work, or before a reduction
/// over rows makes some band several times too large.
constexpr double kMostWork = 1.5, kLargestBand = 3;

template <class Graph>
std::optional<BandedLayers> try_bands(const Graph& graph, Range layers, int64_t elements) {
  const auto run = std::span(graph.layers).subspan(layers.begin, layers.size());
  std::map<ValueId, size_t> makers;
  int64_t count = 1, needed = 0, done = 0;
  for (const auto [i, layer] : std::views::enumerate(run)) {
    const Extent& extent = graph.values[layer.output].extent;
    makers[layer.output] = i;
    count = std::max(count, std::min(ceil_div(extent.size(), elements), extent.rows));
    needed += extent.size();
  }
  BandedLayers result{layers, std::vector(count, std::vector<BandRows>(run.size()))};
  for (auto [b, band] : std::views::enumerate(result.bands)) {
    const auto need = [&](const Operand& operand, Range rows) {
      for (const Part& part : operand.parts) {
        const auto maker = makers.find(part.value);
        if (maker == makers.end()) continue;
        Range& made = band[maker->second].made;
        made = hull(made, graph.values[part.value].extent.rows == 1 ? Range{0, 1} : rows);
      }
    };
    for (auto [layer, rows] : std::views::zip(run, band) | std::views::reverse) {
      const Extent& extent = graph.values[layer.output].extent;
      rows.own = {extent.rows * b / count, extent.rows * (b + 1) / count};
      rows.made = hull(rows.made, rows.own);
      if (rows.made.empty()) continue;
      need(layer.input, rows_read(layer, rows.made));
      need(layer.operand, rows.made);
      const int64_t size = extent.size() / extent.rows * rows.made.size();
      if (run.size() > 1 && rows.made.size() > 1 && size > kLargestBand * elements) return {};
      done += size;
    }
  }
  return done <= kMostWork * needed ? std::optional(std::move(result)) : std::nullopt;
}

}  // namespace

template <class Layer>
Range rows_read(const Layer& layer, Range output) {
  const Range wanted = std::visit(
      Overloaded{
          [&](const Map&) { return output; },
          [&](const Resample& resample) {
            const int64_t taps = resample.y.taps;
            const auto [first, last] = std::ranges::minmax(
                std::span(resample.y.index).subspan(output.begin * taps, output.size() * taps));
            return Range{first, last + 1};
          },
          [&](const auto& sliding) { return footprint(output, sliding.y); }},
      layer.op);
  const int64_t begin = std::clamp<int64_t>(wanted.begin, 0, layer.input.rows - 1);
  return {begin, std::clamp(wanted.end, begin + 1, layer.input.rows)};
}

template <class Graph>
std::vector<BandedLayers> plan_bands(const Graph& graph, int64_t elements) {
  const int64_t count = std::ssize(graph.layers);
  std::vector<BandedLayers> runs;
  for (int64_t first = 0; first < count; first = runs.back().layers.end) {
    std::optional<BandedLayers> run = try_bands(graph, {first, count}, elements);
    if (!run) run = try_bands(graph, {first, first + 1}, elements).value();
    while (run->layers.end < count) {
      std::optional<BandedLayers> longer = try_bands(graph, {first, run->layers.end + 1}, elements);
      if (!longer) break;
      run = std::move(longer);
    }
    runs.push_back(*std::move(run));
  }
  return runs;
}

template Range rows_read(const Layer&, Range);
template Range rows_read(const FloatLayer&, Range);
template std::vector<BandedLayers> plan_bands(const Graph&, int64_t);
template std::vector<BandedLayers> plan_bands(const FloatGraph&, int64_t);

}  // namespace cimc::inline frontend
