#pragma once

// The arithmetic of the vector unit, as support/arithmetic.h defines it. Every kernel here may
// write into the slack behind its results.

#include <cstdint>
#include <span>
#include <vector>

#include "machine/isa/isa.h"
#include "support/arithmetic.h"

namespace cimc::inline runtime {

/// `values` of some channels, repeated until the slack is full too. Then a vector can be loaded
/// from any channel on, and run into the next pixels. Empty if `values` is.
template <class To, class From>
std::vector<To> repeated(const std::vector<From>& values, Range channels, int64_t slack) {
  std::vector<To> result(values.empty() ? 0 : channels.size() + slack);
  for (int64_t i = 0, channel = channels.begin; i < std::ssize(result); ++i) {
    result[i] = static_cast<To>(values[channel]);
    if (++channel == channels.end) channel = channels.begin;
  }
  return result;
}

/// A layer's epilogue for some of its channels, to run along a dense block as one long row.
struct FlatEpilogue {
  FlatEpilogue(const Epilogue& epilogue, Range channel_range);

  const Epilogue* source;
  int64_t channels;
  std::vector<int32_t> bias;
  std::vector<float> scale, shift, operand_zero, operand_scale, operand_shift, slope, low, high;
  std::vector<float> table_scale;
};

/// Dense blocks of `count` elements each.
struct EpilogueInputs {
  int64_t count = 0;
  const int32_t* sums = nullptr;
  const uint8_t* operand = nullptr;  // If the epilogue combines.
  const float* divisors = nullptr;   // If the layer has them.
};

void apply_epilogue(const FlatEpilogue& epilogue, const EpilogueInputs& inputs, uint8_t* codes);

/// Joins int32 partial sums, at any alignment, to `sums`. The slack keeps its values.
void join_partials(const uint8_t* partials, int64_t count, bool maximum, int32_t* sums);

/// The sums of a Reduce. `zeros` holds the zero points of its channels, repeated.
void reduce_windows(const Reduce& reduce, const Pool& pool, const uint8_t* block,
                    const int32_t* zeros, int32_t* sums);

/// The sums of a Sample. `zeros` holds those of each phase, `zeros_pitch` apart.
void sample_taps(const Sample& sample, const Resample& resample, const uint8_t* block,
                 const int32_t* zeros, int64_t zeros_pitch, int32_t* sums);

/// The conversions of an Edge between floats and codes of `bytes` each.
struct FlatQuantization {
  FlatQuantization(const Quantization& quantization, int32_t code_bytes);

  std::vector<float> scale, origin;
  int64_t channels;
  int32_t zero, bytes;
};

void quantize(const FlatQuantization& how, const float* values, int64_t count, uint8_t* codes);
void dequantize(const FlatQuantization& how, const uint8_t* codes, int64_t count, float* values);

}  // namespace cimc::inline runtime
