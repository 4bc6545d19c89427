#include "frontend/quantize/weights.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <span>

#include "frontend/quantize/channels.h"
#include "frontend/quantize/span.h"
#include "support/error.h"

namespace cimc {
namespace {

/// Products and a bias within these limits cannot overflow an int32 sum, even if rounding should
/// double every code.
constexpr double kProductLimit = 0.9 * (1 << 30), kBiasLimit = 1 << 27;
constexpr int64_t kWeightsPerTask = 1 << 16;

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

/// One output channel's weights, and for each of them the scale and mean code of its input.
struct Row {
  std::span<const float> weights, scales, means;
  std::span<int8_t> codes;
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

class ConvQuantizer {
 public:
  ConvQuantizer(const Graph& graph, Layer& layer, const std::vector<float>& input_means)
      : layer_(layer),
        conv_(std::get<Conv>(layer.op)),
        outputs_(graph.values[layer.output].extent.channels),
        length_(std::ssize(conv_.weights) / outputs_),
        format_{std::vector<int32_t>(outputs_), std::vector<float>(outputs_),
                std::vector<float>(outputs_)} {
    const Extent& out = graph.values[layer.output].extent;
    const std::vector<float> rows = shares_inside(conv_.y, layer.input.rows, out.rows);
    const std::vector<float> cols = shares_inside(conv_.x, layer.input.cols, out.cols);
    for (const auto [c, source] : std::views::enumerate(channel_sources(layer.input))) {
      const Quantization& input = graph.values[source.value].quantization;
      const float scale = input.scale[source.channel];
      const auto zero = static_cast<float>(input.zero_of(source.channel));
      const float offset = zero - entry(input.origin, source.channel, zero);
      for (const float row : rows) {
        for (const float col : cols) {
          scales_.push_back(scale);
          means_.push_back(input_means[c] / scale * row * col);
          offsets_.push_back(offset * row * col);
        }
      }
    }
    if (all_are(offsets_, 0)) offsets_.clear();
  }

  SumFormat run() && {
    conv_.codes.resize(conv_.weights.size());
    const tbb::blocked_range<int64_t> all(0, outputs_, ceil_div(kWeightsPerTask, length_));
    tbb::parallel_for(all, [&](const auto& some) {
      for (int64_t o = some.begin(); o < some.end(); ++o) quantize_row(o);
    });
    conv_.weights = std::vector<float>();
    return std::move(format_);
  }

 private:
  void quantize_row(int64_t o) {
    const int64_t first = o / (outputs_ / conv_.groups) * length_;
    const Row row{std::span(conv_.weights).subspan(o * length_, length_),
                  std::span(scales_).subspan(first, length_),
                  std::span(means_).subspan(first, length_),
                  std::span(conv_.codes).subspan(o * length_, length_)};
    const RowSize size = measure(row);
    if (!std::isfinite(size.total)) {
      throw Error(layer_.name, "its weights hold NaN or infinity", "export the model again");
    }
    const float gain = entry(layer_.tail.gain, o, 1);
    const float shift = entry(layer_.tail.shift, o, 0);
    float step = given_step(o, row, size);
    if (step == 0) step = finest_step(size, gain == 0 ? 0 : shift / gain);
    float lost = round_row(row, step);
    if (!offsets_.empty())
      lost += std::inner_product(row.codes.begin(), row.codes.end(), &offsets_[first], 0.0F);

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

  static float finest_step(const RowSize& size, float bias) {
    constexpr double kLeast = 1e-30;
    return static_cast<float>(
        std::max({double{size.span.magnitude()} / INT8_MAX, UINT8_MAX * size.total / kProductLimit,
                  std::abs(bias) / kBiasLimit, kLeast}));
  }

  const Layer& layer_;
  Conv& conv_;
  int64_t outputs_, length_;
  std::vector<float> scales_, means_;  // For each input channel and tap,
  std::vector<float> offsets_;         // and what its whole zero point takes too much, if any does.
  SumFormat format_;
};

}  // namespace

SumFormat quantize_weights(const Graph& graph, Layer& layer,
                           const std::vector<float>& input_means) {
  return ConvQuantizer(graph, layer, input_means).run();
}

}  // namespace cimc
