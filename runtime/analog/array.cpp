#include "runtime/analog/array.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "runtime/analog/noise.h"
#include "runtime/kernels/packing.h"
#include "runtime/kernels/simd.h"

namespace cimc::inline runtime {
namespace {

constexpr int64_t kMagnitudeBits = 7;
constexpr double kMaxCell = std::numeric_limits<int16_t>::max();
constexpr double kMaxSum = std::numeric_limits<int32_t>::max();

Analog settings_of(const Program& program, const SimulatorOptions& options) {
  Analog analog = options.analog ? *options.analog : program.target.analog.value();
  const AnalogEffects& on = options.effects;
  if (!on.programming_error) analog.programming_scale = 0;
  if (!on.read_noise) analog.read_noise_scale = 0;
  if (!on.drift) analog.drift_scale = 0;
  if (!on.stuck_cells) analog.stuck_off = analog.stuck_on = 0;
  return analog;
}

/// The largest and the total magnitude in each column of a row-major matrix.
struct ColumnSizes {
  ColumnSizes(const std::vector<float>& matrix, int64_t cols) : largest(cols), total(cols) {
    for (size_t first = 0; first < matrix.size(); first += cols) {
      for (int64_t col = 0; col < cols; ++col) {
        const float size = std::abs(matrix[first + col]);
        largest[col] = std::max(largest[col], size);
        total[col] += size;
      }
    }
  }

  /// The largest factor with which a column fits int16 cells, and its sum an int32 even if each
  /// cell is rounded up and driven at `level`.
  double headroom(int64_t col, int64_t rows, double level) const {
    if (largest[col] == 0) return 1;
    const double budget = std::max(0.99 * kMaxSum / level - static_cast<double>(rows), 1.0);
    return std::min((kMaxCell - 1) / largest[col], budget / total[col]);
  }

  std::vector<float> largest, total;
};

/// Scales each column and rounds it. With `diffuse`, each error is carried to the next row, which
/// keeps the sums of coarse cells unbiased.
std::vector<int16_t> fixed_point(const std::vector<float>& matrix, const std::vector<float>& scales,
                                 bool diffuse) {
  constexpr float kShifter = 0x1.8p23F;  // Adding and subtracting it rounds to an integer.
  std::vector<int16_t> cells(matrix.size() + kSlack);
  std::vector<float> carry(scales.size());
  const float carried = diffuse ? 1 : 0;
  for (size_t first = 0; first < matrix.size(); first += scales.size()) {
    for (size_t col = 0; col < scales.size(); ++col) {
      const float exact = matrix[first + col] * scales[col] + carry[col];
      const float rounded = (exact + kShifter) - kShifter;
      carry[col] = carried * (exact - rounded);
      cells[first + col] = static_cast<int16_t>(rounded);
    }
  }
  return cells;
}

/// A plain matrix for the dense kernel, whose inputs are all `raise` too low.
DenseWeights pack_matrix(const std::vector<int16_t>& cells, int64_t rows, int64_t cols,
                         int32_t raise, WeightPool& pool) {
  const std::vector<int32_t> raises(rows, raise);
  PanelBuilder builder(Dot::kPairs, pool, /*repeats=*/false);
  for (int64_t col = 0; col < cols; col += builder.width()) {
    builder.add_run({0, 0, col}, {&cells[col], cols, rows, std::min(builder.width(), cols - col)},
                    0, 0, raise != 0 ? raises.data() : nullptr);
  }
  return builder.finish(1, 1);
}

/// What the chip learns by driving one row at a time, right after programming and at its age, and
/// the digital gains that it draws from that. Pairs that should hold zero are left out.
class Readout {
 public:
  explicit Readout(int64_t cols) : wanted_(cols), reached_(cols), fresh_(cols), aged_(cols) {}

  void add_row(const float* targets, const std::vector<Cell>& cells) {
    for (size_t col = 0; col < wanted_.size(); ++col) {
      const Cell &plus = cells[2 * col], &minus = cells[2 * col + 1];
      const float target = targets[col], counts = target != 0 ? 1 : 0;
      wanted_[col] += target * target;
      reached_[col] += target * (plus.fresh - minus.fresh);
      fresh_[col] += counts * std::abs(plus.fresh - minus.fresh);
      aged_[col] += counts * std::abs(plus.aged - minus.aged);
    }
  }

  std::vector<double> corrections(const Analog& analog) const {
    const double fresh = std::ranges::fold_left(fresh_, 0.0, std::plus());
    const double aged = std::ranges::fold_left(aged_, 0.0, std::plus());
    std::vector<double> gains(wanted_.size(),
                              analog.drift_compensation && aged > 0 ? fresh / aged : 1);
    for (size_t col = 0; analog.gain_trim && col < gains.size(); ++col) {
      if (reached_[col] > 0) gains[col] *= std::clamp(wanted_[col] / reached_[col], 0.5F, 2.0F);
    }
    return gains;
  }

 private:
  std::vector<float> wanted_, reached_, fresh_, aged_;
};

/// Standard normal draws for both cells of each pair in a row, or zeros.
class RowDraws {
 public:
  RowDraws(bool wanted, uint64_t key, int64_t cols)
      : wanted_(wanted), key_(key), count_(2 * cols), draws_(count_ + kSlack) {}

  const float* of_row(int64_t row) {
    if (wanted_) draw_gaussians(noise_key(key_, row), count_, draws_.data());
    return draws_.data();
  }

 private:
  bool wanted_;
  uint64_t key_;
  int64_t count_;
  std::vector<float> draws_;
};

}  // namespace

/// One slice of an array's contents. Each column is stretched until its largest digit is the
/// highest conductance, and a digital gain undoes that.
struct AnalogChip::Targets {
  int64_t rows = 0, cols = 0, shift = 0;
  std::vector<float> conductances;  // Negative for the second cell of a pair.
  std::vector<float> gains;
};

/// In units of the slice's digits.
struct AnalogChip::Pairs {
  std::vector<float> differences, read_variances;
  std::vector<double> corrections;  // Of each column's gain.
};

AnalogChip::AnalogChip(const Program& program, const SimulatorOptions& options)
    : program_(program),
      analog_(settings_of(program, options)),
      device_(analog_, options.age_seconds),
      seed_(options.seed),
      has_adc_(options.effects.adc) {}

AnalogArray AnalogChip::program_array(const ArrayContents& contents, const Site& site,
                                      WeightPool& pool) const {
  const SubOperator& sub = program_.sub_operators[contents.sub];
  AnalogArray array{.sub_index = contents.sub, .sub = &sub, .input_bits = analog_.input_bits};
  array.row_offsets.assign_range(row_offsets(sub, program_));
  array.row_offsets.resize(round_up(sub.rows.size(), kSlack));

  const std::vector<Targets> slices =
      slice_weights(cells_of(contents, program_), sub.rows.size(), sub.cols.size());
  const int64_t bias_rows = intersect(sub.rows, {sub.tile.input_rows(), sub.tile.rows()}).size();
  const double range = sub.adc_range > 0 ? sub.adc_range : range_without_data(slices, bias_rows);
  for (const Targets& targets : slices) {
    array.slices.push_back(pack_slice(targets, program_pairs(targets, site), range, pool));
  }
  return array;
}

std::vector<AnalogChip::Targets> AnalogChip::slice_weights(const std::vector<int16_t>& cells,
                                                           int64_t rows, int64_t cols) const {
  std::vector<Targets> slices;
  for (int64_t shift = 0; shift < kMagnitudeBits; shift += analog_.cell_bits) {
    // The top slice also takes the eighth bit, which only -128 has.
    const int mask =
        shift + analog_.cell_bits < kMagnitudeBits ? (1 << analog_.cell_bits) - 1 : 255;
    std::vector<float> digits(rows * cols);
    for (size_t i = 0; i < digits.size(); ++i) {
      const int digit = std::abs(cells[i]) >> shift & mask;
      digits[i] = static_cast<float>(cells[i] < 0 ? -digit : digit);
    }
    std::vector<float> gains = ColumnSizes(digits, cols).largest;
    for (int64_t first = 0; first < rows * cols; first += cols) {
      for (int64_t col = 0; col < cols; ++col) digits[first + col] /= std::max(gains[col], 1.0F);
    }
    slices.push_back({rows, cols, shift, std::move(digits), std::move(gains)});
  }
  return slices;
}

/// The mean and four deviations of the widest column, under independent inputs whose own mean and
/// deviation are a quarter of the full drive. The low bits of sliced inputs reach a half.
double AnalogChip::range_without_data(const std::vector<Targets>& slices, int64_t bias_rows) const {
  const double drive = analog_.input_bits < 8 ? 0.5 : 0.25;
  double range = 0;
  for (const Targets& t : slices) {
    for (int64_t col = 0; col < t.cols; ++col) {
      double sum = 0, squares = 0, worst = 0, bias = 0;
      for (int64_t row = 0; row < t.rows; ++row) {
        const double g = t.conductances[row * t.cols + col];
        if (row >= t.rows - bias_rows) {
          bias += std::abs(g);
        } else {
          sum += g;
          squares += g * g;
          worst += std::abs(g);
        }
      }
      const double likely = drive * (std::abs(sum) + 4 * std::sqrt(squares));
      range = std::max(range, bias + std::min(likely, worst));
    }
  }
  return range;
}

AnalogChip::Pairs AnalogChip::program_pairs(const Targets& targets, const Site& site) const {
  const int64_t cols = targets.cols;
  const uint64_t array = noise_key(seed_, site.core, site.array, targets.shift);
  // Other contents that are written to the same cells get errors of their own.
  const uint64_t write =
      noise_key(array, site.row, site.col, program_.target.array.rewritable ? site.contents : 0);
  const bool held = analog_.hold_read_noise, any_stuck = analog_.stuck_off + analog_.stuck_on > 0;
  RowDraws errors(device_.has_spread(), noise_key(write, NoiseSource::kProgramming), cols);
  RowDraws drifts(device_.has_power_law(), noise_key(write, NoiseSource::kDrift), cols);
  RowDraws reads(held, noise_key(write, NoiseSource::kHeldRead), cols);

  Pairs pairs{std::vector<float>(targets.rows * cols), std::vector<float>(targets.rows * cols)};
  std::vector<Cell> cells(2 * cols);
  Readout readout(cols);
  for (int64_t row = 0; row < targets.rows; ++row) {
    const float *error = errors.of_row(row), *drift = drifts.of_row(row), *read = reads.of_row(row);
    for (int64_t i = 0; i < 2 * cols; i += 2) {
      const float target = targets.conductances[row * cols + i / 2];
      const float positive = 0.5F * (std::abs(target) + target);  // A branch here is a coin toss.
      cells[i] = device_.program(positive, error[i], drift[i]);
      cells[i + 1] = device_.program(positive - target, error[i + 1], drift[i + 1]);
    }
    for (int64_t i = 0; held && i < 2 * cols; ++i) {
      const float noise = std::sqrt(cells[i].read_variance) * read[i];
      cells[i] = {cells[i].fresh, std::max(cells[i].aged + noise, device_.floor()), 0};
    }
    const uint64_t physical_row = noise_key(array, NoiseSource::kStuck, site.row + row);
    for (int64_t i = 0; any_stuck && i < 2 * cols; ++i) {
      const double draw = uniform(noise_key(physical_row + 2 * site.col + i));
      if (draw < analog_.stuck_off) cells[i] = {0, 0, 0};
      if (1 - draw <= analog_.stuck_on) cells[i] = {1, 1, 0};
    }
    for (int64_t col = 0; col < cols; ++col) {
      const Cell &plus = cells[2 * col], &minus = cells[2 * col + 1];
      const float gain = targets.gains[col];
      pairs.differences[row * cols + col] = gain * (plus.aged - minus.aged);
      pairs.read_variances[row * cols + col] =
          gain * gain * (plus.read_variance + minus.read_variance);
    }
    readout.add_row(&targets.conductances[row * cols], cells);
  }
  pairs.corrections = readout.corrections(analog_);
  return pairs;
}

AnalogArray::Slice AnalogChip::pack_slice(const Targets& targets, const Pairs& pairs, double range,
                                          WeightPool& pool) const {
  const int64_t rows = targets.rows, cols = targets.cols;
  const double full_drive = std::exp2(analog_.input_bits) - 1;
  const double top_code = has_adc_ ? std::exp2(analog_.adc_bits - 1) - 1 : 0;
  const ColumnSizes differences(pairs.differences, cols), variances(pairs.read_variances, cols);

  AnalogArray::Slice slice;
  Converters& adc = slice.converters;
  adc.top_code = static_cast<float>(top_code);
  std::vector<float> sum_factors, variance_factors;
  for (int64_t col = 0; col < cols; ++col) {
    // A power of two, so that cells without errors stay exact.
    const double sum_factor = std::exp2(
        std::min(std::floor(std::log2(differences.headroom(col, rows, full_drive))), 64.0));
    const double variance_factor =
        std::min(variances.headroom(col, 1, full_drive * full_drive), 0x1p64);
    const double unit = std::max(targets.gains[col], 1.0F) * full_drive;
    // An ADC gains nothing from a step below one count, so its spare bits widen its range.
    const double step = has_adc_ ? std::max(range * unit / top_code, 1.0) : 1;
    sum_factors.push_back(static_cast<float>(sum_factor));
    variance_factors.push_back(static_cast<float>(variance_factor));
    adc.sum_scale.push_back(static_cast<float>(1 / (sum_factor * step)));
    adc.variance_scale.push_back(static_cast<float>(1 / (variance_factor * step * step)));
    adc.step.push_back(
        static_cast<float>(step * pairs.corrections[col] * std::exp2(targets.shift)));
    slice.to_range_units.push_back(static_cast<float>(1 / (sum_factor * unit)));
  }
  for (auto* column : {&adc.sum_scale, &adc.variance_scale, &adc.step}) room_for(*column, cols);

  slice.conductances =
      pack_matrix(fixed_point(pairs.differences, sum_factors, false), rows, cols, 0, pool);
  if (std::ranges::max(variances.largest) > 0) {
    slice.read_variances = pack_matrix(fixed_point(pairs.read_variances, variance_factors, true),
                                       rows, cols, kSquareOffset, pool);
  }
  return slice;
}

}  // namespace cimc::inline runtime
