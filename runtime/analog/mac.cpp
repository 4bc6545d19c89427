#include "runtime/analog/mac.h"

#include <algorithm>

#include "runtime/analog/noise.h"
#include "runtime/exec/copy.h"
#include "runtime/kernels/simd.h"
#include "runtime/kernels/vector_kernels.h"

namespace cimc::inline runtime {
namespace {

constexpr int kInputBits = 8;

/// About as many activations as keep their rows and sums in the host's cache.
constexpr int64_t kActivationsAtOnce = 96;

int64_t result_pitch(const SubOperator& sub) { return round_up(sub.cols.size(), kMaxLanes); }

int32_t* cleared(std::vector<int32_t>& buffer, int64_t count) {
  std::fill_n(room_for(buffer, count), count, 0);
  return buffer.data();
}

}  // namespace

void AnalogUnit::run(const AnalogArray& array, const AnalogSweep& sweep, uint64_t noise,
                     int32_t* accumulators) {
  const Tile& tile = array.sub->tile;
  const int64_t down = tile.y.sweep(sweep.rows), across = tile.x.sweep(sweep.cols);
  const int64_t at_once = ceil_div(kActivationsAtOnce, across);
  for (int64_t first = 0; first < down; first += at_once) {
    const Range tile_rows{first, std::min(first + at_once, down)};
    gather(array, sweep, tile_rows);
    activate(array, tile_rows.size() * across, noise_key(noise, first));
    scatter(*array.sub, sweep, tile_rows, accumulators);
  }
}

void AnalogUnit::gather(const AnalogArray& array, const AnalogSweep& sweep, Range tile_rows) {
  const SubOperator& sub = *array.sub;
  const Tile& tile = sub.tile;
  const int64_t channels = tile.pixel_inputs(), pitch = std::ssize(array.row_offsets);
  const int64_t across = tile.x.sweep(sweep.cols), activations = tile_rows.size() * across;
  uint8_t* codes = room_for(codes_, activations * pitch);
  // A bias row is driven by its offset alone.
  if (sub.rows.end > tile.input_rows()) std::fill_n(codes, activations * pitch, 0);

  Copy run{.rows = tile_rows.size(),
           .cols = across,
           .src_row = tile.y.advance * tile.y.stride * sweep.pitch,
           .src_col = tile.x.advance * tile.x.stride * channels,
           .dst_row = across * pitch,
           .dst_col = pitch};
  const uint8_t* inputs = sweep.inputs + tile_rows.begin * run.src_row;
  const int64_t adjacent = tile.x.gap == 1 ? tile.x.inputs * channels : channels;
  const int64_t end = std::min(sub.rows.end, tile.input_rows());
  for (int64_t row = sub.rows.begin; row < end; row += run.bytes) {
    const int64_t iy = row / channels / tile.x.inputs, ix = row / channels % tile.x.inputs;
    run.bytes = std::min(adjacent - row % adjacent, end - row);
    copy(run, inputs + iy * tile.y.gap * sweep.pitch + ix * tile.x.gap * channels + row % channels,
         codes + row - sub.rows.begin);
  }
}

void AnalogUnit::activate(const AnalogArray& array, int64_t activations, uint64_t noise) {
  const int64_t in_pitch = std::ssize(array.row_offsets), pitch = result_pitch(*array.sub);
  const auto is_noisy = [](const auto& slice) { return !slice.read_variances.panels.empty(); };
  int16_t* levels = room_for(levels_, activations * in_pitch);
  int16_t* squares = std::ranges::any_of(array.slices, is_noisy)
                         ? room_for(squares_, activations * in_pitch)
                         : nullptr;
  const auto product = [&](const DenseWeights& matrix, const int16_t* inputs, auto& buffer) {
    int32_t* sums = cleared(buffer, activations * pitch);
    multiply(matrix, {.cols = activations, .channels = pitch, .col_step = 2 * in_pitch},
             reinterpret_cast<const uint8_t*>(inputs), sums);
    return sums;
  };

  int32_t* results = cleared(results_, activations * pitch);
  const auto bits = static_cast<int>(array.input_bits);
  for (int shift = 0; shift < kInputBits; shift += bits) {
    drive_rows({activations, in_pitch, array.row_offsets.data(), shift, bits}, codes_.data(),
               levels, squares);
    for (const AnalogArray::Slice& slice : array.slices) {
      const ColumnSums columns{.activations = activations,
                               .pitch = pitch,
                               .cols = array.sub->cols.size(),
                               .sums = product(slice.conductances, levels, sums_),
                               .variances = is_noisy(slice)
                                                ? product(slice.read_variances, squares, variances_)
                                                : nullptr,
                               .noise = noise_key(noise, shift, &slice - array.slices.data()),
                               .weight = static_cast<float>(1 << shift)};
      if (observer_) observe(array, slice, columns);
      convert_columns(slice.converters, columns, results);
    }
  }
}

void AnalogUnit::scatter(const SubOperator& sub, const AnalogSweep& sweep, Range tile_rows,
                         int32_t* accumulators) const {
  const Tile& tile = sub.tile;
  const int64_t channels = tile.pixel_outputs(), across = tile.x.sweep(sweep.cols);
  const int64_t width = tile.x.outputs() * channels;  // A tile's row of outputs is one run.
  const int32_t* results = results_.data();
  for (int64_t ty = tile_rows.begin; ty < tile_rows.end; ++ty) {
    for (int64_t tx = 0; tx < across; ++tx, results += result_pitch(sub)) {
      const int64_t left = (tx * tile.x.advance - tile.x.behind) * channels;
      const Range inside = intersect({0, width}, Range{0, sweep.cols * channels}.shifted(-left));
      for (int64_t oy = sub.cols.begin / width; oy * width < sub.cols.end; ++oy) {
        const int64_t y = ty * tile.y.advance + oy - tile.y.behind;
        const Range cols = intersect(sub.cols, inside.shifted(oy * width));
        if (y < 0 || y >= sweep.rows || cols.empty()) continue;
        join_partials(reinterpret_cast<const uint8_t*>(results + cols.begin - sub.cols.begin),
                      cols.size(), /*maximum=*/false,
                      accumulators + (y * sweep.cols * channels + left + cols.begin - oy * width));
      }
    }
  }
}

void AnalogUnit::observe(const AnalogArray& array, const AnalogArray::Slice& slice,
                         const ColumnSums& columns) {
  observed_.resize(columns.activations * columns.cols);
  for (int64_t i = 0; i < columns.activations; ++i) {
    for (int64_t col = 0; col < columns.cols; ++col) {
      observed_[i * columns.cols + col] =
          static_cast<float>(columns.sums[i * columns.pitch + col]) * slice.to_range_units[col];
    }
  }
  observer_(array.sub_index, observed_);
}

}  // namespace cimc::inline runtime
