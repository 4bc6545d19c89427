#include "runtime/kernels/vector_kernels.h"

#include <algorithm>
#include <limits>

#include "runtime/kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/kernels/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cimc::inline runtime::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<int32_t, kMaxLanes> d32;
constexpr hn::RebindToFloat<decltype(d32)> df;
constexpr hn::Repartition<uint8_t, decltype(d32)> du8;
constexpr int64_t kLanes = hn::MaxLanes(d32);
using Ints = hn::Vec<decltype(d32)>;
using Floats = hn::Vec<decltype(df)>;

/// Four vectors make one of bytes, and share the branches on an epilogue's optional steps.
constexpr int kGroup = 4;
constexpr int64_t kGroupLanes = kGroup * kLanes;
#define CIMC_EACH_VECTOR(v) _Pragma("GCC unroll 4") for (int v = 0; v < kGroup; ++v)

/// Follows the channel of a position that advances by `step` along a dense block.
class Turn {
 public:
  Turn(int64_t channels, int64_t step) : channels_(channels), step_(step % channels) {}
  int64_t operator*() const { return channel_; }
  void operator++() {
    channel_ += step_;
    if (channel_ >= channels_) channel_ -= channels_;
  }

 private:
  int64_t channels_, step_, channel_ = 0;
};

HWY_INLINE Ints load_bytes(const uint8_t* bytes) {
  return hn::PromoteTo(d32, hn::LoadU(hn::Rebind<uint8_t, decltype(d32)>(), bytes));
}

/// clamp(round(value) + zero, 0, most), rounding half to even. NaN gives 0, as in ONNX Runtime.
class Rounder {
 public:
  Rounder(int64_t zero, int64_t most)
      : low_(hn::Set(df, static_cast<float>(-zero))),
        high_(hn::Set(df, static_cast<float>(most - zero))),
        offset_(hn::Set(d32, static_cast<int32_t>(kShifterBits - zero))) {}

  HWY_INLINE Ints operator()(Floats value) const {
    // On x86 a plain maximum already turns NaN into its second operand.
    const Floats raised = HWY_ARCH_X86 ? hn::Max(value, low_) : hn::MaxNumber(value, low_);
    const Floats clamped = hn::Min(raised, high_);
    return hn::Sub(hn::BitCast(d32, hn::Add(clamped, hn::Set(df, kShifter))), offset_);
  }

 private:
  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits of a float.
  static constexpr float kShifter = 0x1.8p23F;
  static constexpr int64_t kShifterBits = 0x4B400000;
  Floats low_, high_;
  Ints offset_;
};

HWY_INLINE void store_codes(const Floats (&values)[kGroup], const Rounder& round, int32_t bytes,
                            uint8_t* codes) {
  if (bytes == 1) {
    constexpr hn::Repartition<int16_t, decltype(d32)> d16;
    const auto lower = hn::OrderedDemote2To(d16, round(values[0]), round(values[1]));
    const auto upper = hn::OrderedDemote2To(d16, round(values[2]), round(values[3]));
    hn::StoreU(hn::OrderedDemote2To(du8, lower, upper), du8, codes);
    return;
  }
  constexpr hn::Repartition<uint16_t, decltype(d32)> du16;
  for (int v = 0; v < kGroup; v += 2) {
    const auto words = hn::OrderedDemote2To(du16, round(values[v]), round(values[v + 1]));
    hn::StoreU(hn::BitCast(du8, words), du8, codes + 2 * v * kLanes);
  }
}

HWY_INLINE Floats at(const std::vector<float>& parameters, int64_t channel, int vector) {
  return hn::LoadU(df, parameters.data() + channel + vector * kLanes);
}

HWY_INLINE void scale_and_shift(Floats (&x)[kGroup], const std::vector<float>& scale,
                                const std::vector<float>& shift, int64_t channel) {
  if (!scale.empty()) CIMC_EACH_VECTOR(v) x[v] = hn::Mul(x[v], at(scale, channel, v));
  if (!shift.empty()) CIMC_EACH_VECTOR(v) x[v] = hn::Add(x[v], at(shift, channel, v));
}

HWY_INLINE void combine(Floats (&x)[kGroup], const FlatEpilogue& e, const uint8_t* operand,
                        int64_t channel) {
  Floats r[kGroup];
  CIMC_EACH_VECTOR(v) r[v] = hn::ConvertTo(df, load_bytes(operand + v * kLanes));
  if (!e.operand_zero.empty()) {
    CIMC_EACH_VECTOR(v) r[v] = hn::Sub(r[v], at(e.operand_zero, channel, v));
  }
  scale_and_shift(r, e.operand_scale, e.operand_shift, channel);
  switch (e.source->combine) {
    case Combine::kNone:
      break;
    case Combine::kAdd:
      CIMC_EACH_VECTOR(v) x[v] = hn::Add(x[v], r[v]);
      break;
    case Combine::kMul:
      CIMC_EACH_VECTOR(v) x[v] = hn::Mul(x[v], r[v]);
      break;
    case Combine::kDiv:
      CIMC_EACH_VECTOR(v) x[v] = hn::Div(x[v], r[v]);
      break;
    case Combine::kMin:
      CIMC_EACH_VECTOR(v) x[v] = hn::Min(x[v], r[v]);
      break;
    case Combine::kMax:
      CIMC_EACH_VECTOR(v) x[v] = hn::Max(x[v], r[v]);
      break;
  }
}

HWY_INLINE void activate(Floats (&x)[kGroup], const FlatEpilogue& e, const Rounder& index,
                         int64_t channel) {
  if (!e.slope.empty()) {
    CIMC_EACH_VECTOR(v) {
      const Floats negative = hn::Mul(hn::Min(x[v], hn::Zero(df)), at(e.slope, channel, v));
      x[v] = hn::Add(hn::Max(x[v], hn::Zero(df)), negative);
    }
  }
  if (!e.low.empty()) {
    CIMC_EACH_VECTOR(v) {
      x[v] = hn::Min(hn::Max(x[v], at(e.low, channel, v)), at(e.high, channel, v));
    }
  }
  if (!e.source->table.empty()) {
    CIMC_EACH_VECTOR(v) x[v] = hn::GatherIndex(df, e.source->table.data(), index(x[v]));
  }
  if (!e.table_scale.empty()) {
    CIMC_EACH_VECTOR(v) x[v] = hn::Mul(x[v], at(e.table_scale, channel, v));
  }
}

void run_epilogue(const FlatEpilogue& e, const EpilogueInputs& inputs, uint8_t* __restrict codes) {
  const int32_t bytes = e.source->bytes;
  const Rounder round(e.source->zero, (1 << 8 * bytes) - 1);
  const Rounder index(e.source->table_zero, std::ssize(e.source->table) - 1);
  Turn channel(e.channels, kGroupLanes);
  for (int64_t i = 0; i < inputs.count; i += kGroupLanes, ++channel) {
    Ints sums[kGroup];
    CIMC_EACH_VECTOR(v) sums[v] = hn::LoadU(d32, inputs.sums + i + v * kLanes);
    if (!e.bias.empty()) {
      const int32_t* bias = &e.bias[*channel];
      CIMC_EACH_VECTOR(v) sums[v] = hn::Add(sums[v], hn::LoadU(d32, bias + v * kLanes));
    }
    Floats x[kGroup];
    CIMC_EACH_VECTOR(v) x[v] = hn::ConvertTo(df, sums[v]);
    if (inputs.divisors != nullptr) {
      CIMC_EACH_VECTOR(v) x[v] = hn::Div(x[v], hn::LoadU(df, inputs.divisors + i + v * kLanes));
    }
    scale_and_shift(x, e.scale, e.shift, *channel);
    if (inputs.operand != nullptr) combine(x, e, inputs.operand + i, *channel);
    activate(x, e, index, *channel);
    store_codes(x, round, bytes, codes + i * bytes);
  }
}

void join_sums(const uint8_t* partials, int64_t count, bool maximum, int32_t* sums) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Ints own = hn::LoadU(d32, sums + i);
    const Ints other = hn::BitCast(d32, hn::LoadU(du8, partials + 4 * i));
    const Ints joined = maximum ? hn::Max(own, other) : hn::Add(own, other);
    const auto inside = hn::FirstN(d32, std::min(count - i, kLanes));
    hn::StoreU(hn::IfThenElse(inside, joined, own), d32, sums + i);
  }
}

/// The taps of output `out` that lie inside a block of `size` inputs, and where the first lies.
struct Inside {
  int64_t first = 0, taps = 0;
};
HWY_INLINE Inside taps_inside(int64_t out, const Window& window, int64_t size) {
  Inside inside{out * window.stride - window.pad_before, window.kernel};
  for (; inside.taps > 0 && inside.first < 0; --inside.taps) inside.first += window.dilation;
  while (inside.taps > 0 && inside.first + (inside.taps - 1) * window.dilation >= size) {
    --inside.taps;
  }
  return inside;
}

/// The taps of one window, in bytes.
struct Grid {
  const uint8_t* first;
  int64_t rows, cols, row_step, col_step;
};

void sum_window(const Grid grid, int64_t channels, const int32_t* zeros, int32_t* sums) {
  const Ints taps = hn::Set(d32, static_cast<int32_t>(grid.rows * grid.cols));
  for (int64_t c = 0; c < channels; c += kLanes) {
    Ints sum = hn::Neg(hn::Mul(taps, hn::LoadU(d32, zeros + c)));
    for (int64_t y = 0; y < grid.rows; ++y) {
      const uint8_t* row = grid.first + y * grid.row_step + c;
      for (int64_t x = 0; x < grid.cols; ++x) {
        sum = hn::Add(sum, load_bytes(row + x * grid.col_step));
      }
    }
    hn::StoreU(sum, d32, sums + c);
  }
}

void max_window(const Grid grid, int64_t channels, const int32_t* zeros, int32_t* sums) {
  if (grid.rows == 0 || grid.cols == 0) {
    std::fill_n(sums, channels, std::numeric_limits<int32_t>::min());
    return;
  }
  for (int64_t c = 0; c < channels; c += kGroupLanes) {
    auto most = hn::Zero(du8);
    for (int64_t y = 0; y < grid.rows; ++y) {
      const uint8_t* row = grid.first + y * grid.row_step + c;
      for (int64_t x = 0; x < grid.cols; ++x) {
        most = hn::Max(most, hn::LoadU(du8, row + x * grid.col_step));
      }
    }
    HWY_ALIGN uint8_t bytes[kGroupLanes];
    hn::Store(most, du8, bytes);
    for (int64_t i = 0; i < std::min(kGroupLanes, channels - c); i += kLanes) {
      hn::StoreU(hn::Sub(load_bytes(bytes + i), hn::LoadU(d32, zeros + c + i)), d32, sums + c + i);
    }
  }
}

void subtract_zeros(const uint8_t* block, int64_t count, int64_t channels, const int32_t* zeros,
                    int32_t* sums) {
  Turn channel(channels, kLanes);
  for (int64_t i = 0; i < count; i += kLanes, ++channel) {
    hn::StoreU(hn::Sub(load_bytes(block + i), hn::LoadU(d32, zeros + *channel)), d32, sums + i);
  }
}

void run_reduce(const Reduce& r, const Pool& pool, const uint8_t* block, const int32_t* zeros,
                int32_t* sums) {
  const Window wy{r.kernel_rows, pool.y.stride, pool.y.dilation, r.pad_top};
  const Window wx{r.kernel_cols, pool.x.stride, pool.x.dilation, r.pad_left};
  if (wy == Window{} && wx == Window{} && r.rows <= r.in_rows && r.cols == r.in_cols) {
    subtract_zeros(block, r.rows * r.cols * r.channels, r.channels, zeros, sums);
    return;
  }
  const int64_t pitch = r.in_cols * r.channels;
  for (int64_t y = 0; y < r.rows; ++y) {
    const Inside rows = taps_inside(y, wy, r.in_rows);
    for (int64_t x = 0; x < r.cols; ++x, sums += r.channels) {
      const Inside cols = taps_inside(x, wx, r.in_cols);
      const Grid grid{block + rows.first * pitch + cols.first * r.channels, rows.taps, cols.taps,
                      wy.dilation * pitch, wx.dilation * r.channels};
      if (pool.maximum) {
        max_window(grid, r.channels, zeros, sums);
      } else {
        sum_window(grid, r.channels, zeros, sums);
      }
    }
  }
}

/// Adds `weight` * (input - zero) to the sums of one pixel, or starts them with it.
HWY_INLINE void add_tap(const uint8_t* inputs, const int32_t* zeros, int32_t weight,
                        int64_t channels, bool first, int32_t* sums) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    const Ints value = hn::Sub(load_bytes(inputs + c), hn::LoadU(d32, zeros + c));
    const Ints term = hn::Mul(value, hn::Set(d32, weight));
    hn::StoreU(first ? term : hn::Add(term, hn::LoadU(d32, sums + c)), d32, sums + c);
  }
}

void run_sample(const Sample& s, const Resample& resample, const uint8_t* block,
                const int32_t* zeros, int64_t zeros_pitch, int32_t* sums) {
  const Taps &ty = resample.y, &tx = resample.x;
  const int64_t channels = s.channels, pixel = resample.phases * channels;
  for (int64_t y = s.top; y < s.top + s.rows * s.row_step; y += s.row_step) {
    for (int64_t x = s.left; x < s.left + s.cols * s.col_step; x += s.col_step, sums += channels) {
      const int64_t phase =
          (ty.phase.empty() ? 0 : ty.phase[y]) + (tx.phase.empty() ? 0 : tx.phase[x]);
      bool first = true;
      for (int64_t i = y * ty.taps; i < (y + 1) * ty.taps; ++i) {
        for (int64_t j = x * tx.taps; j < (x + 1) * tx.taps; ++j) {
          const int32_t weight = ty.weight[i] * tx.weight[j];
          if (weight == 0) continue;  // Its input need not be in the block.
          const int64_t place = (ty.index[i] - s.in_top) * s.in_cols + tx.index[j] - s.in_left;
          add_tap(block + place * pixel + phase * channels, zeros + phase * zeros_pitch, weight,
                  channels, first, sums);
          first = false;
        }
      }
      if (first) std::fill_n(sums, channels, 0);
    }
  }
}

void run_quantize(const FlatQuantization& how, const float* values, int64_t count, uint8_t* codes) {
  const Rounder round(how.zero, (1 << 8 * how.bytes) - 1);
  Turn channel(how.channels, kGroupLanes);
  for (int64_t i = 0; i < count; i += kGroupLanes, ++channel) {
    Floats x[kGroup];
    CIMC_EACH_VECTOR(v) {
      x[v] = hn::Div(hn::LoadU(df, values + i + v * kLanes), at(how.scale, *channel, v));
      if (!how.origin.empty()) x[v] = hn::Add(x[v], at(how.origin, *channel, v));
    }
    store_codes(x, round, how.bytes, codes + i * how.bytes);
  }
}

void run_dequantize(const FlatQuantization& how, const uint8_t* codes, int64_t count,
                    float* values) {
  constexpr hn::Rebind<uint16_t, decltype(d32)> du16;
  constexpr hn::Repartition<uint8_t, decltype(du16)> bytes_of_words;
  Turn channel(how.channels, kLanes);
  for (int64_t i = 0; i < count; i += kLanes, ++channel) {
    const Ints code =
        how.bytes == 1
            ? load_bytes(codes + i)
            : hn::PromoteTo(d32, hn::BitCast(du16, hn::LoadU(bytes_of_words, codes + 2 * i)));
    Floats steps = hn::ConvertTo(df, hn::Sub(code, hn::Set(d32, how.zero)));
    if (!how.origin.empty()) steps = hn::Sub(steps, at(how.origin, *channel, 0));
    hn::StoreU(hn::Mul(steps, at(how.scale, *channel, 0)), df, values + i);
  }
}

#undef CIMC_EACH_VECTOR

}  // namespace
}  // namespace cimc::inline runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cimc::inline runtime {

HWY_EXPORT(run_epilogue);
HWY_EXPORT(join_sums);
HWY_EXPORT(run_reduce);
HWY_EXPORT(run_sample);
HWY_EXPORT(run_quantize);
HWY_EXPORT(run_dequantize);

FlatEpilogue::FlatEpilogue(const Epilogue& epilogue, Range channel_range)
    : source(&epilogue),
      channels(channel_range.size()),
      bias(repeated<int32_t>(epilogue.bias, channel_range, kSlack)) {
  const auto floats = [&](const auto& values) {
    return repeated<float>(values, channel_range, kSlack);
  };
  scale = floats(epilogue.scale);
  shift = floats(epilogue.shift);
  operand_zero = floats(epilogue.operand_zero);
  operand_scale = floats(epilogue.operand_scale);
  operand_shift = floats(epilogue.operand_shift);
  slope = floats(epilogue.slope);
  low = floats(epilogue.low);
  high = floats(epilogue.high);
  table_scale = floats(epilogue.table_scale);
}

FlatQuantization::FlatQuantization(const Quantization& quantization, int32_t code_bytes)
    : scale(repeated<float>(quantization.scale, {0, std::ssize(quantization.scale)}, kSlack)),
      origin(repeated<float>(quantization.origin, {0, std::ssize(quantization.scale)}, kSlack)),
      channels(std::ssize(quantization.scale)),
      zero(quantization.zero),
      bytes(code_bytes) {}

void apply_epilogue(const FlatEpilogue& epilogue, const EpilogueInputs& inputs, uint8_t* codes) {
  HWY_DYNAMIC_DISPATCH(run_epilogue)(epilogue, inputs, codes);
}

void join_partials(const uint8_t* partials, int64_t count, bool maximum, int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(join_sums)(partials, count, maximum, sums);
}

void reduce_windows(const Reduce& reduce, const Pool& pool, const uint8_t* block,
                    const int32_t* zeros, int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(run_reduce)(reduce, pool, block, zeros, sums);
}

void sample_taps(const Sample& sample, const Resample& resample, const uint8_t* block,
                 const int32_t* zeros, int64_t zeros_pitch, int32_t* sums) {
  HWY_DYNAMIC_DISPATCH(run_sample)(sample, resample, block, zeros, zeros_pitch, sums);
}

void quantize(const FlatQuantization& how, const float* values, int64_t count, uint8_t* codes) {
  HWY_DYNAMIC_DISPATCH(run_quantize)(how, values, count, codes);
}

void dequantize(const FlatQuantization& how, const uint8_t* codes, int64_t count, float* values) {
  HWY_DYNAMIC_DISPATCH(run_dequantize)(how, codes, count, values);
}

}  // namespace cimc::inline runtime
#endif
