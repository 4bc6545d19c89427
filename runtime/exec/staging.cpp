#include "runtime/exec/staging.h"

#include <algorithm>

#include "runtime/exec/copy.h"
#include "runtime/kernels/array_kernels.h"
#include "runtime/kernels/simd.h"

namespace cimc::inline runtime {
namespace {

void fill_with_zeros(const Stage& stage, uint8_t* area) {
  const int64_t pixels = stage.rows * stage.cols;
  if (std::equal(stage.zeros + 1, stage.zeros + stage.channels, stage.zeros)) {
    std::fill_n(area, pixels * stage.channels, stage.zeros[0]);
  } else {
    copy({.cols = pixels, .bytes = stage.channels, .dst_col = stage.channels}, stage.zeros, area);
  }
}

}  // namespace

const uint8_t* StagingArea::stage(const Stage& stage, const uint8_t* block) {
  const uint8_t* bytes = stage.is_rearranged()
                             ? rearrange(stage, block)
                             : block - stage.top * stage.pitch() - stage.left * stage.channels;
  if (!stage.wide) return bytes;
  const int64_t count = (stage.rows - 1) * stage.pitch() + stage.cols * stage.channels;
  int16_t* words = room_for(words_, count);
  widen(bytes, count, words);
  return reinterpret_cast<const uint8_t*>(words);
}

const uint8_t* StagingArea::rearrange(const Stage& stage, const uint8_t* block) {
  const int64_t channels = stage.channels, pitch = stage.pitch();
  uint8_t* area = room_for(bytes_, stage.rows * pitch);
  if (stage.has_padding()) fill_with_zeros(stage, area);

  const Range rows = intersect({0, stage.rows}, {stage.top, stage.top + stage.in_rows});
  const Range cols = intersect({0, stage.cols}, {stage.left, stage.left + stage.in_cols});
  if (rows.empty()) return area;
  for (int64_t col = cols.begin; col < std::min(cols.end, cols.begin + stage.planes); ++col) {
    const Copy plane{.rows = rows.size(),
                     .cols = ceil_div(cols.end - col, stage.planes),
                     .bytes = channels,
                     .src_row = stage.in_cols * channels,
                     .src_col = stage.planes * channels,
                     .dst_row = pitch,
                     .dst_col = channels};
    const int64_t place = col % stage.planes * (stage.cols / stage.planes) + col / stage.planes;
    copy(plane.simplified(),
         block + (rows.begin - stage.top) * plane.src_row + (col - stage.left) * channels,
         area + rows.begin * pitch + place * channels);
  }
  return area;
}

}  // namespace cimc::inline runtime
