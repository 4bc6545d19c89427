#include "backend/mapping/splitting.h"

#include <algorithm>
#include <cmath>

namespace cimc::inline backend {

std::vector<Range> output_slices(const Mapping& mapping, Range channels) {
  const ConvShape& shape = mapping.shape;
  std::vector<Range> slices;
  for (int64_t begin = channels.begin; begin < channels.end; begin = slices.back().end) {
    const int64_t groups_end =
        (begin / shape.out_channels + mapping.tile.groups) * shape.out_channels;
    slices.push_back(
        {begin, std::min({begin + mapping.tile.pixel_outputs(), groups_end, channels.end})});
  }
  return slices;
}

std::vector<KernelSlice> kernel_slices(const Mapping& mapping, Range outputs) {
  const ConvShape& shape = mapping.shape;
  Tile tile = mapping.tile;
  tile.groups = ceil_div(outputs.size(), shape.out_channels);
  tile.out_channels = outputs.size() / tile.groups;
  const int64_t first_input = outputs.begin / shape.out_channels * shape.in_channels;

  std::vector<KernelSlice> slices;
  tile.bias_rows = 0;
  for (int64_t tap = 0; tap < shape.y.taps * shape.x.taps; ++tap) {
    for (int64_t done = 0; done < shape.in_channels; done += tile.in_channels) {
      tile.in_channels = std::min(mapping.tile.in_channels, shape.in_channels - done);
      slices.push_back({tile, Range{0, tile.pixel_inputs()}.shifted(first_input + done), outputs,
                        tap / shape.x.taps, tap % shape.x.taps});
    }
  }
  slices.back().tile.bias_rows = shape.bias_rows;
  return slices;
}

std::vector<Rectangle> cut_matrix(const Tile& tile, const Target::Array& array) {
  std::vector<Rectangle> rectangles;
  for (Range rows; rows.end < tile.rows();) {
    rows = {rows.end, std::min(rows.end + array.block_rows, tile.rows())};
    if (rows.end < tile.rows()) rows.end = std::min(rows.end, tile.input_rows());
    for (int64_t col = 0; col < tile.cols(); col += array.block_cols) {
      const Range cols{col, std::min(col + array.block_cols, tile.cols())};
      if (is_compact(tile) || tile_weights(tile, rows, cols).cells > 0)
        rectangles.push_back({rows, cols});
    }
  }
  return rectangles;
}

std::vector<WritePart> write_parts(const Tile& tile, Rectangle rectangle, const Target& target) {
  const int64_t most = rows_per_write(tile, target), width = tile.pixel_outputs();
  std::vector<WritePart> parts;
  for (int64_t row = rectangle.rows.begin; row < rectangle.rows.end; row = parts.back().rows.end) {
    const int64_t end = is_compact(tile) ? row + most : round_up(row + 1, most);
    const Range rows{row, std::min(end, rectangle.rows.end)};
    if (is_compact(tile)) {
      parts.push_back(
          {rows,
           {row * width, rows.end * width},
           {row * width + rectangle.cols.begin, (rows.end - 1) * width + rectangle.cols.end}});
    } else {
      const Range span = tile_weights(tile, rows, rectangle.cols).span;
      parts.push_back({rows, most < tile.rows() ? span : Range{0, tile.compact_bytes()}, span});
    }
  }
  return parts;
}

BiasCells split_bias(int32_t bias, int64_t rows) {
  constexpr int64_t kFullDrive = 255, kLargestCell = 127;
  BiasCells split{.cells = std::vector<int8_t>(rows)};
  int64_t rest = bias;
  for (int64_t row = rows - 1; row >= 0; --row) {
    const int64_t drive = row == 0 ? 1 : kFullDrive;
    const int64_t cell =
        std::clamp<int64_t>(std::llround(static_cast<double>(rest) / static_cast<double>(drive)),
                            -kLargestCell, kLargestCell);
    split.cells[row] = static_cast<int8_t>(cell);
    rest -= cell * drive;
  }
  split.remainder = static_cast<int32_t>(rest);
  return split;
}

void pack_compact(const KernelSlice& slice, const ConvShape& shape, std::span<const int8_t> codes,
                  std::span<const int32_t> bias, std::span<int8_t> compact) {
  const Tile& tile = slice.tile;
  const int64_t taps = tile.y.kernel * tile.x.kernel, width = tile.pixel_outputs();
  const int64_t kernel_cols = shape.x.source.kernel, kernel = shape.y.source.kernel * kernel_cols;
  const int64_t depth = tile.in_channels, stride = shape.in_channels * kernel;
  const int8_t* first =
      &codes[slice.outputs.begin * stride + slice.inputs.begin % shape.in_channels * kernel];
  // A few outputs at a time, since their kernels often lie a multiple of the cache's size apart.
  constexpr int64_t kTogether = 8;
  for (int64_t out = 0; out < width; out += kTogether) {
    const int64_t count = std::min(kTogether, width - out);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t place =
          (slice.tap_y + tap / tile.x.kernel) * kernel_cols + slice.tap_x + tap % tile.x.kernel;
      for (int64_t in = 0; in < depth; ++in) {
        const int8_t* from = first + out * stride + in * kernel + place;
        int8_t* to = &compact[(tap * depth + in) * width + out];
        for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
      }
    }
  }
  for (int64_t out = 0; out < width && tile.bias_rows > 0; ++out) {
    const BiasCells split = split_bias(bias[slice.outputs.begin + out], tile.bias_rows);
    for (int64_t row = 0; row < tile.bias_rows; ++row) {
      compact[(taps * depth + row) * width + out] = split.cells[row];
    }
  }
}

}  // namespace cimc::inline backend
