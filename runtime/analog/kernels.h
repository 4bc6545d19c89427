#pragma once

// The steps of an analog activation around its two matrix products. They use only operations that
// IEEE 754 rounds exactly, so every CPU gives the same bits. All write whole vectors.

#include <cstdint>
#include <vector>

namespace cimc::inline runtime {

/// The first `count` standard normal draws of a key.
void draw_gaussians(uint64_t key, int64_t count, float* draws);

/// A square of a level is stored less this, so that it fits an int16.
inline constexpr int32_t kSquareOffset = 32768;

/// One pass of the inputs: `bits` of each magnitude from `shift` up, with the input's sign.
struct InputPass {
  int64_t activations = 0, pitch = 0;  // The pitch is a multiple of the slack.
  const int16_t* offsets = nullptr;    // For each row, what joins its code.
  int shift = 0, bits = 8;
};

/// `squares` may be null.
void drive_rows(const InputPass& pass, const uint8_t* codes, int16_t* levels, int16_t* squares);

/// What lies between the columns of one slice of the weights and the accumulators. Each vector has
/// an entry for each column, and slack.
struct Converters {
  std::vector<float> sum_scale, variance_scale;  // From fixed point to steps of the ADC.
  std::vector<float> step;                       // What one step adds to an accumulator.
  float top_code = 0;                            // 0 without an ADC.
};

struct ColumnSums {
  int64_t activations = 0, pitch = 0;  // The pitch is a multiple of the most lanes.
  int64_t cols = 0;
  const int32_t* sums = nullptr;
  const int32_t* variances = nullptr;  // Null without read noise.
  uint64_t noise = 0;
  float weight = 1;  // Of this pass of the inputs.
};

/// Adds read noise to each sum, converts it, and adds it to `results`, which has the same pitch.
void convert_columns(const Converters& converters, const ColumnSums& columns, int32_t* results);

}  // namespace cimc::inline runtime
