#include "runtime/kernels/array_kernels.h"

#include <algorithm>
#include <cstring>

#include "runtime/kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/array_kernels.cpp"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cimc::inline runtime::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<int32_t, kMaxLanes> d32;
constexpr hn::Repartition<int16_t, decltype(d32)> d16;
constexpr hn::Repartition<int8_t, decltype(d32)> di8;
constexpr hn::Repartition<uint8_t, decltype(d32)> du8;
constexpr int64_t kLanes = hn::MaxLanes(d32);
using Ints = hn::Vec<decltype(d32)>;

// The only 8-bit product of AVX2 saturates, so it takes pairs. SSE2 emulates quads, a little more
// slowly than it would take pairs: that way every x86 machine tests the path of VNNI and Arm.
constexpr Dot kBestDot = HWY_TARGET == HWY_AVX2 ? Dot::kPairs : Dot::kQuads;

/// Six pixels by two vectors of sums, the weights, an input and a product fill 16 registers.
constexpr int kMaxPixels = 6;
constexpr size_t kCacheLine = 64;

template <Dot kDot>
HWY_INLINE Ints dot(Ints inputs, Ints weights, Ints sums) {
  if constexpr (kDot == Dot::kPairs && HWY_TARGET == HWY_AVX3_DL) {
    // One instruction, which on x86 leaves all sums in order and the second vector alone.
    Ints unused = hn::Zero(d32);
    return hn::ReorderWidenMulAccumulate(d32, hn::BitCast(d16, inputs), hn::BitCast(d16, weights),
                                         sums, unused);
  } else if constexpr (kDot == Dot::kPairs) {
    const Ints products =
        hn::WidenMulPairwiseAdd(d32, hn::BitCast(d16, inputs), hn::BitCast(d16, weights));
#if HWY_TARGET == HWY_AVX2
    // Left to itself, GCC gathers all products of a step first, and spills the sums to make room.
    asm volatile("vpaddd %1, %0, %0" : "+x"(sums.raw) : "x"(products.raw));
    return sums;
#else
    return hn::Add(sums, products);
#endif
  } else {
    return hn::SumOfMulQuadAccumulate(d32, hn::BitCast(du8, inputs), hn::BitCast(di8, weights),
                                      sums);
  }
}

HWY_INLINE void add_to(int32_t* sums, Ints values) {
  hn::StoreU(hn::Add(hn::LoadU(d32, sums), values), d32, sums);
}

struct Pixel {
  const uint8_t* window;
  int32_t* sums;
};

struct PanelView {
  std::span<const DenseWeights::Run> runs;
  const int32_t* constants;
  int64_t channel, pitch;

  /// Most weights come from the host's DRAM. While one panel is at work, each step asks for a
  /// little of the next, so that it has all arrived when the last pixels are done.
  const uint8_t* ahead;
  int64_t ahead_step;
};

template <Dot kDot, int kVectors, int kPixels>
HWY_NOINLINE void multiply_pixels(PanelView& panel, const Pixel* pixels) {
  Ints sums[kPixels][kVectors];
  const uint8_t* windows[kPixels];
#pragma GCC unroll 6
  for (int p = 0; p < kPixels; ++p) {
    windows[p] = pixels[p].window;
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) sums[p][v] = hn::LoadU(d32, panel.constants + v * kLanes);
  }
  const uint8_t* ahead = panel.ahead;
  const int64_t ahead_step = panel.ahead_step;
  for (const DenseWeights::Run& run : panel.runs) {
    const auto* packed = reinterpret_cast<const int32_t*>(run.weights);
    int64_t at = run.row * panel.pitch + run.offset;
    const int64_t end = at + 4 * int64_t{run.steps};
    do {
      Ints weights[kVectors];
#pragma GCC unroll 2
      for (int v = 0; v < kVectors; ++v) weights[v] = hn::Load(d32, packed + v * kLanes);
#pragma GCC unroll 6
      for (int p = 0; p < kPixels; ++p) {
        int32_t inputs = 0;
        std::memcpy(&inputs, windows[p] + at, sizeof inputs);
#pragma GCC unroll 2
        for (int v = 0; v < kVectors; ++v) {
          sums[p][v] = dot<kDot>(hn::Set(d32, inputs), weights[v], sums[p][v]);
        }
      }
      hwy::Prefetch(ahead);
      // With few pixels there are few calls, and each must ask for all that a step takes.
      if constexpr (kVectors * sizeof(Ints) > kCacheLine && kPixels < kMaxPixels) {
        hwy::Prefetch(ahead + kCacheLine);
      }
      ahead += ahead_step;
      packed += kVectors * kLanes;
      at += 4;
    } while (at != end);
  }
  panel.ahead = ahead;
  const int64_t channel = panel.channel;
#pragma GCC unroll 6
  for (int p = 0; p < kPixels; ++p) {
    int32_t* out = pixels[p].sums + channel;
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) add_to(out + v * kLanes, sums[p][v]);
  }
}

template <Dot kDot, int kVectors>
void multiply_panel(PanelView& panel, std::span<const Pixel> pixels) {
  static constexpr void (*kKernels[kMaxPixels])(PanelView&, const Pixel*) = {
      multiply_pixels<kDot, kVectors, 1>, multiply_pixels<kDot, kVectors, 2>,
      multiply_pixels<kDot, kVectors, 3>, multiply_pixels<kDot, kVectors, 4>,
      multiply_pixels<kDot, kVectors, 5>, multiply_pixels<kDot, kVectors, 6>};
  while (!pixels.empty()) {
    // The last two calls share their pixels evenly, since a call with few is slow.
    const size_t left = pixels.size();
    const size_t count = left <= kMaxPixels ? left : std::min<size_t>(kMaxPixels, (left + 1) / 2);
    kKernels[count - 1](panel, pixels.data());
    pixels = pixels.subspan(count);
  }
}

template <Dot kDot>
void multiply_panels(const DenseWeights& weights, Range panels, int64_t pitch,
                     std::span<const Pixel> pixels) {
  const int64_t calls = ceil_div(std::ssize(pixels), kMaxPixels);
  const int64_t ahead_step = ceil_div(2 * sizeof(Ints), calls);
  for (int64_t i = panels.begin; i < panels.end; ++i) {
    const DenseWeights::Panel& panel = weights.panels[i];
    PanelView view{std::span(weights.runs).subspan(panel.first_run, panel.runs),
                   &weights.constants[panel.first_constant],
                   panel.channel,
                   pitch,
                   panel.next_weights,
                   ahead_step};
    if (panel.vectors == 2) {
      multiply_panel<kDot, 2>(view, pixels);
    } else {
      multiply_panel<kDot, 1>(view, pixels);
    }
  }
}

void multiply_dense(const DenseWeights& weights, const Sweep& sweep, const uint8_t* inputs,
                    int32_t* sums) {
  const auto multiply_all =
      weights.dot == Dot::kPairs ? multiply_panels<Dot::kPairs> : multiply_panels<kBestDot>;
  constexpr size_t kBatch = 40 * kMaxPixels;
  Pixel pixels[kBatch];
  for (const DenseWeights::Phase& phase : weights.phases) {
    size_t count = 0;
    for (int64_t y = phase.row; y < sweep.rows; y += weights.row_period) {
      for (int64_t x = phase.col; x < sweep.cols; x += weights.col_period) {
        pixels[count++] = {inputs + y * sweep.row_step + x * sweep.col_step,
                           sums + (y * sweep.cols + x) * sweep.channels};
        if (count < kBatch) continue;
        multiply_all(weights, phase.panels, sweep.pitch, {pixels, count});
        count = 0;
      }
    }
    if (count > 0) multiply_all(weights, phase.panels, sweep.pitch, {pixels, count});
  }
}

/// Works on `kRows` rows of one phase at once, which share each load of weights.
template <int kRows>
void multiply_rows(const DiagonalWeights& all, const DiagonalWeights::Phase& phase,
                   const Sweep sweep, const uint8_t* inputs, int32_t* sums) {
  constexpr hn::Rebind<uint8_t, decltype(d32)> d8;
  const int64_t width = sweep.cols * sweep.channels, period = all.period;
  const int64_t in_step = std::ssize(all.phases) * sweep.row_step;
  const int64_t out_step = std::ssize(all.phases) * width;
  const int64_t advance = kLanes % period;
  for (int64_t x = 0, turn = 0; x < width; x += kLanes) {
    const int32_t* packed = phase.weights.data() + turn;
    Ints rows[kRows];
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) rows[r] = hn::LoadU(d32, packed);
    for (const DiagonalWeights::Tap& tap : phase.taps) {
      packed += period + kLanes;
      const Ints weights = hn::LoadU(d32, packed);
      const uint8_t* in = inputs + tap.row * sweep.pitch + tap.plane * sweep.plane + tap.offset + x;
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        // The upper half of each input lane is zero, so a pair is one product.
        const Ints values = hn::PromoteTo(d32, hn::LoadU(d8, in + r * in_step));
        rows[r] = dot<Dot::kPairs>(values, weights, rows[r]);
      }
    }
    const auto inside = hn::FirstN(d32, std::min(width - x, kLanes));
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
      add_to(sums + r * out_step + x, hn::IfThenElseZero(inside, rows[r]));
    }
    turn += advance;
    if (turn >= period) turn -= period;
  }
}

void multiply_diagonal(const DiagonalWeights& weights, const Sweep& sweep, const uint8_t* inputs,
                       int32_t* sums) {
  static constexpr decltype(&multiply_rows<1>) kKernels[] = {multiply_rows<1>, multiply_rows<2>,
                                                             multiply_rows<3>, multiply_rows<4>};
  const int64_t phases = std::ssize(weights.phases);
  for (int64_t phase = 0; phase < phases; ++phase) {
    for (int64_t y = phase; y < sweep.rows; y += std::ssize(kKernels) * phases) {
      const int64_t rows = std::min(ceil_div(sweep.rows - y, phases), std::ssize(kKernels));
      kKernels[rows - 1](weights, weights.phases[phase], sweep, inputs + y * sweep.row_step,
                         sums + y * sweep.cols * sweep.channels);
    }
  }
}

void widen_bytes(const uint8_t* bytes, int64_t count, int16_t* words) {
  constexpr hn::Rebind<uint8_t, decltype(d16)> d8;
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    hn::StoreU(hn::PromoteTo(d16, hn::LoadU(d8, bytes + i)), d16, words + i);
  }
}

/// One vector of a row of cells, with zeros beyond the block.
HWY_INLINE Ints load_cells(const CellBlock& cells, int64_t row, int64_t col) {
  constexpr hn::Rebind<int16_t, decltype(d32)> half;
  if (row >= cells.rows) return hn::Zero(d32);
  const Ints values = hn::PromoteTo(d32, hn::LoadU(half, cells.first + row * cells.pitch + col));
  return hn::IfThenElseZero(hn::FirstN(d32, std::min(cells.cols - col, kLanes)), values);
}

template <Dot kDot>
void interleave_as(const CellBlock cells, int32_t* weights) {
  constexpr int kBits = 8 * element_bytes(kDot);
  for (int64_t row = 0; row < cells.rows; row += dot_depth(kDot)) {
    for (int64_t col = 0; col < cells.cols; col += kLanes, weights += kLanes) {
      Ints lanes = hn::Zero(d32);
#pragma GCC unroll 4
      for (int64_t i = dot_depth(kDot) - 1; i >= 0; --i) {
        lanes = hn::OrAnd(hn::ShiftLeft<kBits>(lanes), load_cells(cells, row + i, col),
                          hn::Set(d32, (1 << kBits) - 1));
      }
      hn::StoreU(lanes, d32, weights);
    }
  }
}

void interleave_cells(const CellBlock& cells, Dot dot, uint8_t* weights) {
  const auto lay_out = dot == Dot::kPairs ? interleave_as<Dot::kPairs> : interleave_as<Dot::kQuads>;
  lay_out(cells, reinterpret_cast<int32_t*>(weights));
}

void add_cell_rows(const CellBlock& cells, const int32_t* factors, int32_t* sums) {
  for (int64_t col = 0; col < cells.cols; col += kLanes) {
    Ints total = hn::Zero(d32);
    for (int64_t row = 0; row < cells.rows; ++row) {
      total = hn::Add(total, hn::Mul(load_cells(cells, row, col), hn::Set(d32, factors[row])));
    }
    add_to(sums + col, total);
  }
}

Dot own_dot() { return kBestDot; }
int64_t own_lanes() { return kLanes; }

}  // namespace
}  // namespace cimc::inline runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cimc::inline runtime {

HWY_EXPORT(own_dot);
HWY_EXPORT(own_lanes);
HWY_EXPORT(multiply_dense);
HWY_EXPORT(multiply_diagonal);
HWY_EXPORT(widen_bytes);
HWY_EXPORT(interleave_cells);
HWY_EXPORT(add_cell_rows);

Dot best_dot() { return HWY_DYNAMIC_DISPATCH(own_dot)(); }
int64_t vector_lanes() { return HWY_DYNAMIC_DISPATCH(own_lanes)(); }

void multiply(const DenseWeights& weights, const Sweep& sweep, const uint8_t* inputs,
              int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(multiply_dense)(weights, sweep, inputs, sums);
}

void multiply(const DiagonalWeights& weights, const Sweep& sweep, const uint8_t* inputs,
              int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(multiply_diagonal)(weights, sweep, inputs, sums);
}

void widen(const uint8_t* bytes, int64_t count, int16_t* words) {
  HWY_DYNAMIC_DISPATCH(widen_bytes)(bytes, count, words);
}

void interleave(const CellBlock& cells, Dot dot, uint8_t* weights) {
  HWY_DYNAMIC_DISPATCH(interleave_cells)(cells, dot, weights);
}

void add_rows(const CellBlock& cells, const int32_t* factors, int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(add_cell_rows)(cells, factors, sums);
}

}  // namespace cimc::inline runtime
#endif
