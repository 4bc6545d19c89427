#include "frontend/quantize/weights.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>
#include <span>

#include "frontend/quantize/channels.h"
#include "frontend/quantize/span.h"
#include "support/error.h"

namespace cimc::inline frontend {
namespace {

/// Products and a bias within these limits cannot overflow an int32 sum, even if rounding should
/// double every code.
constexpr double kProductLimit = 0.9 * (1 << 30), kBiasLimit = 1 << 27;
constexpr int64_t kWeightsPerTask = 1 << 16;
/// The errors of a short row do not average out, so some steps suit it much better than others. Its
/// largest code is the best of the kCandidates highest.
constexpr float kShortRow = 64, kCandidates = 12;
/// Between the inputs of one kernel.
constexpr float kCorrelation = 0.7;
constexpr float kBalance = 0.45;

/// Rounds half to even for |x| below 2^22, in a form that vectorizes on any instruction set.
float round_small(float x) {
  constexpr float kShifter = 3 << 22;
  return (x + kShifter) - kShifter;
}

/// For each tap along an axis, the share of the outputs for which it is not padding.
std::vector<float> shares_inside(Window window, int64_t inputs, int64_t outputs) {
  std::vector<float> shares(window.kernel);
  for (int64_t tap = 0; tap < window.kernel; ++tap) {
    int64_t inside = 0;
    for (int64_t o = 0; o < outputs; ++o) {
      const int64_t place = o * window.stride - window.pad_before + tap * window.dilation;
      inside += Range{0, inputs}.contains(place) ? 1 : 0;
    }
    shares[tap] = static_cast<float>(inside) / static_cast<float>(outputs);
  }
  return shares;
}

/// One output channel's weights, and for each of them the scale of its input and the mean and
/// variance of that input's codes.
struct Row {
  std::span<const float> weights, scales, means, variances;
  std::span<int8_t> codes;

  float error(size_t k, float inverse_step) const {
    return weights[k] * scales[k] * inverse_step - static_cast<float>(codes[k]);
  }
};

struct RowSize {
  Span span;
  float total = 0;  // Of the magnitudes.
};

RowSize measure(const Row& row) {
  float low = 0;
  float high = 0;
  float total = 0;
#pragma omp simd reduction(min : low) reduction(max : high) reduction(+ : total)
  for (size_t k = 0; k < row.weights.size(); ++k) {
    const float w = row.weights[k] * row.scales[k];
    low = w < low ? w : low;
    high = w > high ? w : high;
    total += std::abs(w);
  }
  return {{low, high}, total};
}

/// Returns what the rounding takes from the mean sum.
float round_row(const Row& row, float step) {
  const float* weights = row.weights.data();
  const float* scales = row.scales.data();
  const float* means = row.means.data();
  int8_t* codes = row.codes.data();
  const size_t count = row.codes.size();
  const float inverse = 1 / step;
  float lost = 0;
#pragma omp simd reduction(+ : lost)
  for (size_t k = 0; k < count; ++k) {
    const float exact = weights[k] * scales[k] * inverse;
    const float code = round_small(exact);
    codes[k] = static_cast<int8_t>(static_cast<int32_t>(code));
    lost += (exact - code) * means[k];
  }
  return lost;
}

/// Neighbouring pixels are alike, so what counts most is the sum of a kernel's errors. This rounds
/// the closest calls the other way until that is at most half a step. Returns what that takes from
/// the mean sum.
float balance_kernels(const Row& row, float step, size_t taps) {
  const float inverse = 1 / step;
  float lost = 0;
  for (size_t first = 0; first < row.codes.size(); first += taps) {
    float total = 0;
    for (size_t k = first; k < first + taps; ++k) total += row.error(k, inverse);
    const int direction = total > 0 ? 1 : -1;
    const auto sign = static_cast<float>(direction);
    for (int flips = static_cast<int>(std::abs(total) + kBalance); flips > 0; --flips) {
      size_t closest = first;
      float largest = -1;
      for (size_t k = first; k < first + taps; ++k) {
        const float error = sign * row.error(k, inverse);
        closest = error > largest ? k : closest;
        largest = std::max(largest, error);
      }
      if (row.codes[closest] == direction * INT8_MAX) break;
      row.codes[closest] = static_cast<int8_t>(row.codes[closest] + direction);
      lost -= sign * row.means[closest];
    }
  }
  return lost;
}

/// About the variance that the row's rounding adds to its sum, in real units.
double noise(const Row& row, float step, size_t taps) {
  const float inverse = 1 / step;
  float sum = 0;
  for (size_t first = 0; first < row.codes.size(); first += taps) {
    float total = 0;
    float squares = 0;
    for (size_t k = first; k < first + taps; ++k) {
      const float error = row.error(k, inverse);
      total += error;
      squares += error * error;
    }
    sum += row.variances[first] * std::lerp(squares, total * total, kCorrelation);
  }
  return double{sum} * step * step;
}

class ConvQuantizer {
 public:
  ConvQuantizer(const Graph& graph, const FloatLayer& layer,
                const std::vector<ChannelStatistics>& inputs, std::vector<int8_t>& codes)
      : graph_(graph),
        layer_(layer),
        conv_(std::get<FloatConv>(layer.op)),
        codes_(codes),
        outputs_(graph.values[layer.output].extent.channels),
        length_(std::ssize(conv_.weights) / outputs_),
        format_{std::vector<int32_t>(outputs_), std::vector<float>(outputs_),
                std::vector<float>(outputs_)} {
    const Extent& out = graph.values[layer.output].extent;
    if (out.rows * out.cols > 1) taps_ = conv_.y.kernel * conv_.x.kernel;
    const std::vector<float> rows = shares_inside(conv_.y, layer.input.rows, out.rows);
    const std::vector<float> cols = shares_inside(conv_.x, layer.input.cols, out.cols);
    for (const auto [c, source] : std::views::enumerate(channel_sources(layer.input))) {
      const Quantization& input = graph.values[source.value].quantization;
      const float scale = input.scale[source.channel];
      const double offset = input.offset_of(source.channel);
      for (const float row : rows) {
        for (const float col : cols) {
          scales_.push_back(scale);
          means_.push_back(static_cast<float>(inputs[c].mean - offset) / scale * row * col);
          variances_.push_back(inputs[c].variance / scale / scale);
          offsets_.push_back(offset * row * col);
        }
      }
    }
    if (all_are(offsets_, 0)) offsets_.clear();
  }

  SumFormat run() && {
    codes_.resize(conv_.weights.size());
    const tbb::blocked_range<int64_t> all(0, outputs_, ceil_div(kWeightsPerTask, length_));
    tbb::parallel_for(all, [&](const auto& some) {
      for (int64_t o = some.begin(); o < some.end(); ++o) quantize_row(o);
    });
    return std::move(format_);
  }

 private:
  void quantize_row(int64_t o) {
    const int64_t first = o / (outputs_ / conv_.groups) * length_;
    const Row row{std::span(conv_.weights).subspan(o * length_, length_),
                  std::span(scales_).subspan(first, length_),
                  std::span(means_).subspan(first, length_),
                  std::span(variances_).subspan(first, length_),
                  std::span(codes_).subspan(o * length_, length_)};
    const RowSize size = measure(row);
    if (!std::isfinite(size.total)) {
      throw Error(layer_.name, "its weights hold NaN or infinity", "export the model again");
    }
    const float gain = entry(layer_.epilogue.gain, o, 1);
    double shift = entry(layer_.epilogue.shift, o, 0) + output_shift(graph_, layer_, o);
    if (!offsets_.empty()) {
      shift +=
          gain * std::inner_product(row.weights.begin(), row.weights.end(), &offsets_[first], 0.0);
    }
    const float given = given_step(o, row, size);
    const float step =
        given > 0 ? given : best_step(row, finest_step(size, gain == 0 ? 0 : shift / gain));
    const float lost = given > 0 ? round_row(row, step) : round_and_balance(row, step);

    const float unit = format_.unit[o] = step * gain;
    const double wanted = shift + double{lost} * unit;
    const double room = INT32_MAX - 2.0 * UINT8_MAX * size.total / step;
    const double bias = unit == 0 ? 0 : std::clamp(std::rint(wanted / unit), -room, room);
    format_.bias[o] = static_cast<int32_t>(bias);
    format_.shift[o] = static_cast<float>(wanted - format_.bias[o] * double{unit});
  }

  /// The step that brings back the source model's own codes, or 0 where int8 cannot hold them.
  float given_step(int64_t o, const Row& row, const RowSize& size) const {
    if (conv_.weight_scale.empty() || !is_uniform(row.scales)) return 0;
    const float step = row.scales[0] * conv_.weight_scale[o];
    const bool fits = std::isnormal(step) && size.span.low > (INT8_MIN - 0.4F) * step &&
                      size.span.high < (INT8_MAX + 0.4F) * step &&
                      UINT8_MAX * size.total <= kProductLimit * step;
    return fits ? step : 0;
  }

  float round_and_balance(const Row& row, float step) const {
    const float lost = round_row(row, step);
    return taps_ > 1 ? lost + balance_kernels(row, step, taps_) : lost;
  }

  float best_step(const Row& row, float finest) const {
    if (length_ > kShortRow) return finest;
    float best = finest;
    double least = std::numeric_limits<double>::infinity();
    for (int top = INT8_MAX; top > INT8_MAX - kCandidates; --top) {
      const float step = finest * INT8_MAX / static_cast<float>(top);
      round_and_balance(row, step);
      if (const double loss = noise(row, step, taps_); loss < least) {
        least = loss;
        best = step;
      }
    }
    return best;
  }

  static float finest_step(const RowSize& size, double bias) {
    constexpr double kLeast = 1e-30;
    return static_cast<float>(
        std::max({double{size.span.magnitude()} / INT8_MAX, UINT8_MAX * size.total / kProductLimit,
                  std::abs(bias) / kBiasLimit, kLeast}));
  }

  const Graph& graph_;
  const FloatLayer& layer_;
  const FloatConv& conv_;
  std::vector<int8_t>& codes_;
  int64_t outputs_, length_;
  size_t taps_ = 1;                                // Of a kernel that slides over a map.
  std::vector<float> scales_, means_, variances_;  // For each input channel and tap,
  std::vector<double> offsets_;  // and what its zero code stands for, unless all stand for 0.
  SumFormat format_;
};

}  // namespace

double output_shift(const Graph& graph, const FloatLayer& layer, int64_t channel) {
  const Quantization& output = graph.values[layer.output].quantization;
  if (!layer.epilogue.function.empty()) return 0;
  return double{entry(output.origin, channel, 0)} * output.scale[channel];
}

SumFormat quantize_weights(const Graph& graph, const FloatLayer& layer,
                           const std::vector<ChannelStatistics>& inputs,
                           std::vector<int8_t>& codes) {
  return ConvQuantizer(graph, layer, inputs, codes).run();
}

}  // namespace cimc::inline frontend
