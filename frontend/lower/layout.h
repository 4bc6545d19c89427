#pragma once

// How a source tensor's elements lie in a feature map.
//
// An element's row-major index is a number with mixed radices, and a layout sends each of its
// digits to one axis of the map. An NCHW tensor has four digits: image, channel, row and column.
// Reshape leaves the digits alone and Transpose reorders them, so neither moves any data.

#include <optional>
#include <span>
#include <vector>

#include "support/arithmetic.h"

namespace cimc::inline frontend::importer {

enum class Axis : uint8_t { kImage, kRow, kCol, kChannel };

/// A digit below `size`, each unit of which is `stride` steps along `axis`.
struct Digit {
  int64_t size = 1;
  Axis axis = Axis::kChannel;
  int64_t stride = 1;
  bool operator==(const Digit&) const = default;
};

/// The most significant digit comes first. The digits of one axis cover it exactly once.
using Layout = std::vector<Digit>;

/// Drops digits of size 1, and joins neighbours that count as one.
Layout simplified(const Layout& layout);
Extent extent_of(const Layout& layout);

/// Images, channels, rows, columns: the order of ONNX's convolutions.
Layout channels_first(const Extent& extent);
/// One axis on the channels. Of the others, two are images and rows; with more, the last two are
/// rows and columns.
Layout default_layout(const Shape& shape, int64_t channel_axis);

/// The digits of each axis of `shape`, unless an axis ends inside a digit that it does not divide.
std::optional<std::vector<Layout>> split_by_axis(const Layout& layout, const Shape& shape);
Layout join(std::span<const Layout> axes);
std::optional<Layout> transposed(const Layout& layout, const Shape& shape, const Shape& order);

Layout digits_on(const Layout& layout, Axis axis);
/// Gives the digits on `axis` the strides that count in their order.
Layout renumbered(Layout layout, Axis axis);
/// The sum of the digits times their strides, for each number in turn.
std::vector<int64_t> offsets(const Layout& digits);
/// Every sum of one of `outer` and one of `inner`, in row-major order.
std::vector<int64_t> outer_sum(std::span<const int64_t> outer, std::span<const int64_t> inner);

/// Two layouts of one tensor, split until their digits have the same sizes.
struct Alignment {
  Layout from, to;
};
std::optional<Alignment> align(const Layout& from, const Layout& to);

Edge make_edge(TensorInfo tensor, const Layout& layout);

}  // namespace cimc::inline frontend::importer
