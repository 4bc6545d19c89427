#include "backend/mapping/mapping.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.h"

namespace cimc::inline backend {
namespace {

/// What one tile needs of a core's memories, against what they have.
struct Need {
  std::string_view memory, key;
  int64_t need = 0, capacity = 0, key_unit = 1024;
};

std::array<Need, 3> needs(const Mapping& mapping, const Target& target) {
  const ConvShape& shape = mapping.shape;
  const Tile& tile = mapping.tile;
  const int64_t rows = std::min(tile.y.advance, shape.y.phase_outputs());
  const int64_t cols = std::min(tile.x.advance, shape.x.phase_outputs());
  const int64_t sums = rows * cols * tile.pixel_outputs();
  const int64_t inputs = shape.y.reach(rows) * shape.x.reach(cols) * tile.pixel_inputs();
  const int64_t weights = target.array.rewritable ? mapping.chunk_bytes : 0;
  return {{{"local buffer", "cores.local_kib", inputs + sums * shape.operand_bytes,
            target.local_bytes()},
           {"accumulators", "cores.accumulators", 4 * sums, 4 * target.cores.accumulators, 4},
           {"weight buffer", "weight_buffer.kib", weights, target.weight_buffer.bytes()}}};
}

/// The width of nearly equal slices of `total`, none over `most`. Round widths simulate faster.
int64_t balanced(int64_t total, int64_t most) {
  const int64_t width = ceil_div(total, ceil_div(total, most));
  for (const int64_t unit : {16, 8, 4, 2}) {
    if (width < total && round_up(width, unit) <= most) return round_up(width, unit);
  }
  return width;
}

constexpr int64_t kFewestChannels = 4;

class Candidates {
 public:
  Candidates(const ConvShape& shape, const Target& target, const PlanOptions& options)
      : shape_(shape), target_(target), thorough_(options.objective == Objective::kActivations) {}

  std::vector<Mapping> list(MappingKind kind) && {
    const Target::Array& array = target_.array;
    // More pixels than this leave each too few columns, or repeat a small kernel beyond any gain.
    const int64_t narrowest = std::min(shape_.out_channels * std::min<int64_t>(shape_.groups, 2),
                                       std::max<int64_t>(array.block_cols / 4, 1));
    const int64_t most_pixels =
        thorough_ ? 256 : std::min<int64_t>(2 * array.block_cols / narrowest, 64);
    const std::vector<TileAxis> ys = axes(shape_.y, kind, most_pixels),
                                xs = axes(shape_.x, kind, most_pixels);
    for (const TileAxis& y : ys) {
      for (const TileAxis& x : xs) {
        const bool is_smallest = y == ys[0] && x == xs[0];
        const int64_t pixels = thorough_ ? y.advance * x.advance : y.outputs() * x.outputs();
        if (is_smallest || pixels <= std::max<int64_t>(most_pixels, 1)) add_channels(y, x, kind);
      }
    }
    // Ever narrower slices, until something fits small memories.
    for (Tile tile{ys[0], xs[0], 1, shape_.in_channels, shape_.out_channels}; found_.empty();) {
      const auto [local, sums, weights] = needs(make_mapping(shape_, tile, target_), target_);
      const bool inputs_first = sums.need <= sums.capacity && tile.in_channels > 1;
      if (!inputs_first && tile.out_channels == 1) break;
      int64_t& channels = inputs_first ? tile.in_channels : tile.out_channels;
      channels = ceil_div(channels, 2);
      add(tile);
    }
    return std::move(found_);
  }

 private:
  std::vector<TileAxis> axes(const ConvAxis& axis, MappingKind kind, int64_t most) const {
    const Window& window = axis.window;
    // A lone output, as of a Gemm on a flattened map, has no neighbours to scatter to.
    if (kind == MappingKind::kIm2col || (kind == MappingKind::kBlock && axis.phase_outputs() == 1))
      return {gathering(window, 1)};
    const int64_t whole_kernel =
        kind == MappingKind::kBlock ? ceil_div(window.span(), window.stride) : 1;
    const int64_t last =
        std::max(whole_kernel, std::min(most, axis.phase_outputs() + window.span()));
    std::vector<TileAxis> all;
    for (int64_t n = whole_kernel; n <= last; n += thorough_ || n < 8 ? 1 : n / 8 * 2) {
      const bool gathers = kind != MappingKind::kBlock && n <= axis.phase_outputs();
      const bool overlaps = window.span() > window.stride;
      if (gathers || (kind == MappingKind::kBlock && !overlaps))
        all.push_back(gathering(window, n));
      if (kind != MappingKind::kSdk && overlaps) all.push_back(scattering(window, n));
    }
    return all;
  }

  void add_channels(const TileAxis& y, const TileAxis& x, MappingKind kind) {
    const Target::Array& array = target_.array;
    const int64_t inputs = y.inputs * x.inputs, outputs = y.outputs() * x.outputs();
    const int64_t together = std::min(
        {shape_.groups, (array.block_rows - shape_.bias_rows) / (inputs * shape_.in_channels),
         array.block_cols / (outputs * shape_.out_channels)});
    if (shape_.groups > 1 && together > 0) {
      // Below this, channels move a byte or two at a time, and next to no activations are saved.
      const int64_t fewest =
          thorough_ || found_.empty()
              ? 1
              : std::min(shape_.groups, ceil_div(kFewestChannels, shape_.in_channels));
      // Fewer groups cover fewer cells, which counts where arrays are programmed once.
      for (int64_t most = together; most >= fewest; most /= 2) {
        add({y, x, balanced(shape_.groups, most), shape_.in_channels, shape_.out_channels});
        if (array.rewritable && !found_.empty()) break;
      }
      return;
    }
    if (shape_.groups > 1 && shape_.in_channels < 8 && outputs > 1 && !found_.empty()) return;

    std::vector<int64_t> depths, widths;
    const auto offer = [](std::vector<int64_t>& list, int64_t size) {
      if (size > 0 && !std::ranges::contains(list, size)) list.push_back(size);
    };
    // A slice that fills a few blocks wastes less of the last. Kernels' rows come in threes.
    for (const int64_t cuts : {1, 2, 3, 6, 9}) {
      const int64_t most = std::min(cuts * array.block_rows / inputs, shape_.in_channels);
      if (most > 0) offer(depths, cuts == 1 ? most : balanced(shape_.in_channels, most));
      if (kind == MappingKind::kBlock) break;  // Its blocks fit the rows whole.
    }
    if (kind != MappingKind::kBlock) offer(depths, shape_.in_channels);
    for (const int64_t cols : {array.block_cols, array.block_cols / 2, array.block_cols * 2}) {
      if (cols >= outputs) offer(widths, balanced(shape_.out_channels, cols / outputs));
    }
    if (thorough_ || widths.empty()) offer(widths, shape_.out_channels);
    for (const int64_t depth : depths) {
      for (const int64_t width : widths) add({y, x, 1, depth, width});
    }
  }

  void add(const Tile& tile) {
    const Mapping mapping = make_mapping(shape_, tile, target_);
    const auto fits = [](const Need& need) { return need.need <= need.capacity; };
    // Only a count of activations gains from weights that come twice, or cannot come ahead of time.
    const bool stalls = mapping.loaded_bytes > mapping.bytes ||
                        2 * mapping.chunk_bytes > target_.weight_buffer.bytes();
    if (stalls && target_.array.rewritable && !thorough_ &&
        tile.in_channels * tile.out_channels > 1)
      return;
    if (std::ranges::all_of(needs(mapping, target_), fits)) found_.push_back(mapping);
  }

  const ConvShape& shape_;
  const Target& target_;
  bool thorough_;
  std::vector<Mapping> found_;
};

[[noreturn]] void refuse(const ConvShape& shape, const Target& target, std::string_view layer) {
  const Tile smallest{gathering(shape.y.window, 1), gathering(shape.x.window, 1)};
  for (const Need& need : needs(make_mapping(shape, smallest, target), target)) {
    if (need.need <= need.capacity) continue;
    throw Error(
        fmt::format("layer '{}'", layer),
        fmt::format("it does not fit the {}: its smallest tile needs {} bytes, and there are {}",
                    need.memory, need.need, need.capacity),
        fmt::format("use a target with {} = {} or more", need.key,
                    ceil_div(need.need, need.key_unit)));
  }
  internal_error("no mapping was found, though the smallest fits");
}

}  // namespace

TileAxis gathering(Window window, int64_t outputs) {
  return {.kernel = window.kernel,
          .stride = window.stride,
          .inputs = (outputs - 1) * window.stride + window.kernel,
          .advance = outputs};
}

TileAxis scattering(Window window, int64_t strides) {
  return {.kernel = window.kernel,
          .stride = window.stride,
          .inputs = strides * window.stride,
          .advance = strides,
          .behind = (window.kernel - 1) / window.stride};
}

int64_t rows_per_write(const Tile& tile, const Target& target) {
  const int64_t capacity = target.weight_buffer.bytes();
  if (is_compact(tile)) return std::max<int64_t>(capacity / 2 / tile.pixel_outputs(), 1);
  return tile.compact_bytes() <= capacity ? tile.rows() : tile.pixel_inputs();
}

Mapping make_mapping(const ConvShape& shape, Tile tile, const Target& target) {
  const Target::Array& array = target.array;
  tile.bias_rows = shape.bias_rows;
  const int64_t taps = shape.y.taps * shape.x.taps;
  const int64_t slices = ceil_div(shape.in_channels, tile.in_channels);  // Of each tap.
  Tile last = tile;
  last.in_channels = shape.in_channels - (slices - 1) * tile.in_channels;

  const int64_t col_cuts = ceil_div(tile.cols(), array.block_cols);
  const int64_t row_cuts = taps * (slices - 1) * ceil_div(tile.input_rows(), array.block_rows) +
                           (taps - 1) * ceil_div(last.input_rows(), array.block_rows) +
                           ceil_div(last.rows(), array.block_rows);
  const int64_t rows =
      taps * ((slices - 1) * tile.input_rows() + last.input_rows()) + tile.bias_rows;
  const int64_t width = tile.pixel_outputs();
  const int64_t bytes =
      (taps * tile.y.kernel * tile.x.kernel * shape.in_channels + tile.bias_rows) * width;
  const int64_t write_rows = rows_per_write(tile, target);
  int64_t chunk = tile.compact_bytes(), loaded = bytes;
  if (is_compact(tile)) {
    chunk = std::min({tile.rows(), array.block_rows, write_rows}) * width;
  } else if (write_rows < tile.rows()) {
    const auto touched = [](const TileAxis& axis) {
      return std::min(axis.kernel, (axis.outputs() - 1) * axis.stride + 1);
    };
    chunk = std::max(((touched(tile.y) - 1) * tile.x.kernel + touched(tile.x)) * tile.in_channels,
                     tile.bias_rows) *
            width;
    loaded = taps * slices * tile.y.inputs * tile.x.inputs * chunk;
  }
  return {.shape = shape,
          .tile = tile,
          .in_slices = taps * slices,
          .sub_operators = row_cuts * col_cuts,
          .written_rows = rows * col_cuts,
          .cells = rows * tile.cols(),
          .weight_cells = bytes * tile.y.advance * tile.x.advance,
          .bytes = bytes,
          .loaded_bytes = loaded,
          .chunk_bytes = chunk};
}

std::vector<Mapping> mapping_candidates(const ConvShape& shape, const Target& target,
                                        const PlanOptions& options, std::string_view layer) {
  // A block that holds the whole kernel may be too large for a core where one pixel is not.
  for (const MappingKind kind : {options.mapping, MappingKind::kIm2col}) {
    std::vector<Mapping> found;
    for (const ConvShape& variant : shape.variants())
      found.append_range(Candidates(variant, target, options).list(kind));
    if (!found.empty()) return found;
  }
  refuse(shape, target, layer);
}

std::string to_string(const Mapping& mapping) {
  const auto& [y, x, groups, in_channels, out_channels, bias_rows] = mapping.tile;
  const std::string_view kind = y.behind > 0 && x.behind > 0 ? "block"
                                : y.behind > 0               ? "scatter-y"
                                : x.behind > 0               ? "scatter-x"
                                : y.advance * x.advance > 1  ? "sdk"
                                                             : "im2col";
  const ConvShape& shape = mapping.shape;
  return fmt::format("{} {}x{}x{}->{}x{}x{}{}{}", kind, y.inputs, x.inputs, groups * in_channels,
                     y.outputs(), x.outputs(), groups * out_channels,
                     shape.y.phases * shape.x.phases > 1 ? ", by phase" : "",
                     shape.y.taps * shape.x.taps > 1 ? ", by tap" : "");
}

}  // namespace cimc::inline backend
