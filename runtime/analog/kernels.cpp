#include "runtime/analog/kernels.h"

#include "runtime/kernels/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/analog/kernels.cpp"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cimc::inline runtime::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<int32_t, kMaxLanes> d32;
constexpr hn::RebindToUnsigned<decltype(d32)> du;
constexpr hn::RebindToFloat<decltype(d32)> df;
constexpr int64_t kLanes = hn::MaxLanes(d32);
using Bits = hn::Vec<decltype(du)>;
using Floats = hn::Vec<decltype(df)>;

/// 32 random bits for each of the counters from `first` on. Half of the key enters at each round.
HWY_INLINE Bits random_bits(uint64_t key, int64_t first) {
  Bits x = hn::Add(hn::Iota(du, 0), hn::Set(du, static_cast<uint32_t>(key + first)));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(du, 0x85EBCA6B));
  x = hn::Xor3(x, hn::ShiftRight<13>(x), hn::Set(du, static_cast<uint32_t>(key >> 32)));
  x = hn::Mul(x, hn::Set(du, 0xC2B2AE35));
  return hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), hn::Set(du, 0x9E3779B1));
}

template <size_t kCount>
HWY_INLINE Floats polynomial(Floats x, const float (&highest_first)[kCount]) {
  Floats sum = hn::Set(df, highest_first[0]);
#pragma GCC unroll 8
  for (size_t i = 1; i < kCount; ++i) sum = hn::Add(hn::Mul(sum, x), hn::Set(df, highest_first[i]));
  return sum;
}

/// Inverts the normal distribution, to within 0.001 and out to 6.2 deviations. The top bit gives
/// the sign, and the others the probability p of the two tails. Both polynomials are least-squares
/// fits: of log2 on [1, 2), and of the quantile as a function of sqrt(1 - log2 p).
HWY_INLINE Floats gaussian(Bits bits) {
  static constexpr float kLog2[] = {0.043929571F, -0.18983641F, 0.41156681F,
                                    -0.70725636F, 1.4415927F,   1.4354106e-05F};
  static constexpr float kQuantile[] = {0.00012773821F, -0.0022429089F, 0.016335688F,
                                        -0.065518539F,  0.16708502F,    -0.31723278F,
                                        1.7353926F,     3.303985e-05F};
  const Bits sign = hn::And(bits, hn::Set(du, 0x80000000));
  const auto tails = hn::BitCast(d32, hn::Or(hn::Xor(bits, sign), hn::Set(du, 1)));  // p * 2^31
  const auto as_float = hn::BitCast(d32, hn::ConvertTo(df, tails));
  const auto halvings = hn::Sub(hn::Set(d32, 127 + 31 + 1), hn::ShiftRight<23>(as_float));
  const Floats mantissa =
      hn::BitCast(df, hn::OrAnd(hn::Set(d32, 0x3F800000), as_float, hn::Set(d32, 0x007FFFFF)));
  const Floats log2 = polynomial(hn::Sub(mantissa, hn::Set(df, 1)), kLog2);
  const Floats root = hn::Sqrt(hn::Sub(hn::ConvertTo(df, halvings), log2));
  return hn::Xor(polynomial(hn::Sub(root, hn::Set(df, 1)), kQuantile), hn::BitCast(df, sign));
}

void run_gaussians(uint64_t key, int64_t count, float* draws) {
  for (int64_t i = 0; i < count; i += kLanes) {
    hn::StoreU(gaussian(random_bits(key, i)), df, draws + i);
  }
}

void run_drive(const InputPass& how, const uint8_t* codes, int16_t* levels, int16_t* squares) {
  constexpr hn::Repartition<int16_t, decltype(d32)> d16;
  constexpr hn::Rebind<uint8_t, decltype(d16)> d8;
  const InputPass pass = how;
  const auto mask = hn::Set(d16, static_cast<int16_t>((1 << pass.bits) - 1));
  const auto top_bit = hn::Set(d16, static_cast<int16_t>(-kSquareOffset));
  for (int64_t first = 0; first < pass.activations * pass.pitch; first += pass.pitch) {
    for (int64_t row = 0; row < pass.pitch; row += 2 * kLanes) {
      const auto input = hn::Add(hn::PromoteTo(d16, hn::LoadU(d8, codes + first + row)),
                                 hn::LoadU(d16, pass.offsets + row));
      const auto size = hn::And(hn::ShiftRightSame(hn::Abs(input), pass.shift), mask);
      hn::StoreU(hn::IfNegativeThenElse(input, hn::Neg(size), size), d16, levels + first + row);
      if (squares == nullptr) continue;
      hn::StoreU(hn::Xor(hn::Mul(size, size), top_bit), d16, squares + first + row);
    }
  }
}

void run_convert(const Converters& adc, const ColumnSums& given, int32_t* __restrict results) {
  const ColumnSums columns = given;
  const Floats top = hn::Set(df, adc.top_code), weight = hn::Set(df, columns.weight);
  for (int64_t first = 0; first < columns.activations * columns.pitch; first += columns.pitch) {
    for (int64_t col = 0; col < columns.cols; col += kLanes) {
      const int64_t i = first + col;
      const auto scaled = [&](const int32_t* fixed, const std::vector<float>& scale) HWY_ATTR {
        return hn::Mul(hn::ConvertTo(df, hn::LoadU(d32, fixed + i)), hn::LoadU(df, &scale[col]));
      };
      Floats steps = scaled(columns.sums, adc.sum_scale);
      if (columns.variances != nullptr) {
        const Floats deviation = hn::Sqrt(scaled(columns.variances, adc.variance_scale));
        steps = hn::Add(steps, hn::Mul(deviation, gaussian(random_bits(columns.noise, i))));
      }
      if (adc.top_code > 0) steps = hn::Round(hn::Clamp(steps, hn::Neg(top), top));
      const Floats value = hn::Mul(steps, hn::Mul(hn::LoadU(df, &adc.step[col]), weight));
      hn::StoreU(hn::Add(hn::LoadU(d32, results + i), hn::NearestInt(value)), d32, results + i);
    }
  }
}

}  // namespace
}  // namespace cimc::inline runtime::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cimc::inline runtime {

HWY_EXPORT(run_gaussians);
HWY_EXPORT(run_drive);
HWY_EXPORT(run_convert);

void draw_gaussians(uint64_t key, int64_t count, float* draws) {
  HWY_DYNAMIC_DISPATCH(run_gaussians)(key, count, draws);
}

void drive_rows(const InputPass& pass, const uint8_t* codes, int16_t* levels, int16_t* squares) {
  HWY_DYNAMIC_DISPATCH(run_drive)(pass, codes, levels, squares);
}

void convert_columns(const Converters& converters, const ColumnSums& columns, int32_t* results) {
  HWY_DYNAMIC_DISPATCH(run_convert)(converters, columns, results);
}

}  // namespace cimc::inline runtime
#endif
