#pragma once

// A large map would take memory in proportion to its pixels. So the models that calibration runs
// take several layers at a time through one band of rows after another.

#include <cstdint>
#include <vector>

#include "frontend/float_graph.h"
#include "ir/graph.h"

namespace cimc::inline frontend {

/// Maps of more elements than this, which are 64 MiB as floats, are computed in bands.
inline constexpr int64_t kBandElements = int64_t{1} << 24;

/// The rows of a layer's output in one band.
struct BandRows {
  Range own;   // The bands' own rows part the map.
  Range made;  // These include the halo that later layers of the band read. They may be none.
};

/// Consecutive layers that go through the bands together. What later layers read is kept whole.
struct BandedLayers {
  Range layers;
  std::vector<std::vector<BandRows>> bands;  // By band, and by layer from `layers.begin`.
};

/// Covers the graph's layers. A band holds about `elements` of its largest map.
template <class Graph>
std::vector<BandedLayers> plan_bands(const Graph& graph, int64_t elements);

/// The rows of its input that a layer needs for some of its output's. They are never none.
template <class Layer>
Range rows_read(const Layer& layer, Range output);

}  // namespace cimc::inline frontend
