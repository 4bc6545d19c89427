// The analog model against its formulas, and against a model that draws for every cell.

#include <gmock/gmock.h>
#include <tbb/task_arena.h>

#include <cmath>
#include <numbers>

#include "runtime/analog/calibration.h"
#include "runtime/analog/device.h"
#include "runtime/analog/kernels.h"
#include "runtime/analog/noise.h"
#include "runtime/random_macs.h"
#include "runtime/sequence.h"

namespace cimc::simulation {
namespace {

using Settings = std::vector<std::string>;
constexpr double kDay = 86400;

struct Moments {
  double count = 0, sum = 0, squares = 0;

  void add(double x) { count += 1, sum += x, squares += x * x; }
  double mean() const { return sum / count; }
  double deviation() const { return std::sqrt(std::max(squares / count - mean() * mean(), 0.0)); }
};

/// Allows four standard errors.
void expect_normal(const Moments& got, double mean, double deviation, double slack = 0) {
  const double error = 4 * deviation / std::sqrt(got.count) + slack;
  EXPECT_NEAR(got.mean(), mean, error);
  EXPECT_NEAR(got.deviation(), deviation, error);
}

Analog analog_of(const Settings& settings) { return *load_target("pcm-64", settings).analog; }

constexpr int64_t kRows = 64, kCols = 128, kPixels = 16, kBytes = kRows * kPixels;

/// `copies` of one matrix whose columns all hold `column`, with no gain trim unless it is set. Each
/// takes the same kPixels inputs.
Sequence columns_of(const std::vector<int8_t>& column, Settings settings, int64_t copies = 1) {
  settings.insert_range(settings.begin(),
                        Settings{"cores.count=2", "sram.kib=64", "analog.gain_trim=false"});
  Sequence sequence(load_target("pcm-64", settings), kBytes);
  Program& program = sequence.program;
  program.layers = {{.input_zero = Bytes(kRows, 0)}};
  program.sub_operators = {
      {0, {.in_channels = kRows, .out_channels = kCols}, {0, kRows}, {0, kCols}}};
  for (const int8_t weight : column) program.weights.insert(program.weights.end(), kCols, weight);
  constexpr int64_t kSumBytes = 4 * kPixels * kCols;
  for (int64_t core = 0; core < copies; ++core) {
    program.preloads.push_back({.core = core});
    sequence.add(Unit::kFeed, Feed{{.channels = kBytes}}, core);
    sequence.add(Unit::kArray, Mac{{}, 0, 1, kPixels, 0, 0, 0, 1, kPixels}, core);
    sequence.add(Unit::kVector,
                 Drain{{.cols = kPixels,
                        .channels = kCols,
                        .spill = 1,
                        .dst = kBytes + core * kSumBytes,
                        .dst_col = 4 * kCols}},
                 core);
  }
  sequence.finish({kBytes, kBytes + copies * kSumBytes});
  return sequence;
}

/// The same inputs for each pixel.
Bytes driven_at(const Bytes& levels) {
  Bytes input;
  for (int64_t pixel = 0; pixel < kPixels; ++pixel) input.append_range(levels);
  return input;
}

std::vector<int32_t> sums_of(const Sequence& sequence, const Bytes& input,
                             const SimulatorOptions& options) {
  return words_of(simulate(sequence, {input}, options)[0]);
}

/// Over the columns of several chips, at one read of each.
Moments over_chips(const Sequence& sequence, const Bytes& levels, SimulatorOptions options) {
  Moments moments;
  for (options.seed = 0; options.seed < 16; ++options.seed) {
    const std::vector<int32_t> sums = sums_of(sequence, driven_at(levels), options);
    for (int64_t col = 0; col < kCols; ++col) moments.add(sums[col]);
  }
  return moments;
}

constexpr AnalogEffects only(bool AnalogEffects::* effect) {
  AnalogEffects effects = AnalogEffects::none();
  effects.*effect = true;
  return effects;
}

const std::vector<int8_t> kFull(kRows, 127);
const Bytes kHundreds(kRows, 100);
constexpr double kFullSum = kRows * 127 * 100, kOneCell = 127 * 100, kRootRows = 8;

TEST(Gaussians, HaveTheNormalMomentsAndTailsAndNoCorrelation) {
  constexpr int64_t kCount = 1 << 18;
  std::vector<float> draws(kCount), others(kCount);
  draw_gaussians(noise_key(1), kCount, draws.data());
  draw_gaussians(noise_key(2), kCount, others.data());
  Moments plain, fourth, tail, neighbours, across;
  for (int64_t i = 1; i < kCount; ++i) {
    plain.add(draws[i]);
    fourth.add(std::pow(draws[i], 4));
    tail.add(std::abs(draws[i]) > 3 ? 1 : 0);
    neighbours.add(draws[i] * draws[i - 1]);
    across.add(draws[i] * others[i]);
  }
  expect_normal(plain, 0, 1);
  EXPECT_NEAR(fourth.mean(), 3, 0.08);
  EXPECT_NEAR(tail.mean(), std::erfc(3 / std::numbers::sqrt2), 4e-4);
  EXPECT_NEAR(neighbours.mean(), 0, 0.008);
  EXPECT_NEAR(across.mean(), 0, 0.008);
}

TEST(Devices, PcmFollowsThePublishedFit) {
  const Device fresh(analog_of({}), 0), old(analog_of({}), kDay);
  EXPECT_NEAR(fresh.program(0.5, 1, 0).aged, 0.5 + (0.26348 + 0.9825 - 0.293275) / 25, 1e-6);
  EXPECT_EQ(fresh.program(0, -1, 0).aged, 0);
  const double left = std::pow((kDay + 20) / 20, -0.049);
  const Cell cell = old.program(0.5, 0, 0);
  EXPECT_NEAR(cell.aged, 0.5 * left, 1e-6);
  EXPECT_NEAR(old.program(0.5, 0, 1).aged, 0.5 * std::pow((kDay + 20) / 20, -0.057), 1e-6);
  EXPECT_NEAR(std::sqrt(cell.read_variance),
              0.5 * left * 0.0088 / std::pow(0.5, 0.65) * std::sqrt(std::log((kDay + 20) / 500e-9)),
              1e-6);
}

TEST(Devices, SonosFollowsThePublishedFit) {
  const Analog sonos = analog_of({"analog.device=sonos"});
  const auto nanoamperes = [&](double age, float draw) {
    return 1600.0 * Device(sonos, age).program(0.125, draw, 0).aged;
  };
  EXPECT_NEAR(nanoamperes(0, 1), 200 + 19.88665 * (1 - std::exp(-200 / 176.3115)), 1e-3);
  const double after_a_day = 201.0125;  // The polynomial at 200 nA.
  EXPECT_NEAR(nanoamperes(kDay, 0), after_a_day, 1e-3);
  EXPECT_NEAR(nanoamperes(kDay / 2, 0), (200 + after_a_day) / 2, 1e-3);
  EXPECT_NEAR(nanoamperes(kDay, 1) - after_a_day,
              25.59102 * (1 - std::exp(-after_a_day / 186.85544)), 1e-3);
  EXPECT_NEAR(1600 * std::sqrt(Device(sonos, 0).program(0.125, 0, 0).read_variance),
              12.58037 * (1 - std::exp(-200 / 215.36557)), 1e-3);
}

TEST(Devices, SonosCellsKeepTheirDirectionAndTheirOrderAsTheyAge) {
  const Analog sonos = analog_of({"analog.device=sonos"});
  for (double age = 5 * kDay; age < 100 * 365 * kDay; age *= 4) {
    const Device now(sonos, age), later(sonos, 4 * age);
    const auto mean = [](const Device& device, int step) {
      return device.program(static_cast<float>(step) / 128, 0, 0).aged * 128;
    };
    for (int step = 1; step <= 128; ++step) {
      EXPECT_GT((mean(later, step) - step) / (mean(now, step) - step), 1) << step;
      EXPECT_GT(mean(later, step), mean(later, step - 1)) << step;
    }
    EXPECT_LT(mean(now, 128), 128);
  }
}

TEST(Devices, ATableIsInterpolatedInItsOwnUnit) {
  const Device device(
      analog_of({"analog.device=table", "analog.table_conductance=[10, 30, 50]",
                 "analog.table_mean=[10, 32, 48]", "analog.table_deviation=[1, 3, 2]",
                 "analog.table_read_noise=[0.4, 0.4, 0.4]"}),
      0);
  const Cell cell = device.program(0.25, 1, 0);  // The target is 20.
  EXPECT_NEAR(10 + 40 * cell.aged, 21 + 2, 1e-4);
  EXPECT_NEAR(40 * std::sqrt(cell.read_variance), 0.4, 1e-5);
  EXPECT_NEAR(10 + 40 * device.program(0, -20, 0).aged, 0, 1e-4);  // No conductance is negative.
}

TEST(Analog, EqualsTheIdealPathWithoutNoiseAndWithAWideAdc) {
  const Bytes input = Dice(0).list<uint8_t>(kMacInputBytes, 0, 255);
  for (int seed = 0; seed < 40 && !HasFailure(); ++seed) {
    Dice dice(seed);
    Settings settings{"analog.device=pcm",
                      "analog.programming_scale=0",
                      "analog.adc_bits=28",
                      "analog.read_noise_scale=0",
                      "analog.cell_bits=" + std::to_string(dice.among({1, 2, 3, 4, 7, 7, 8})),
                      "analog.input_bits=" + std::to_string(dice.among({1, 3, 4, 8, 8}))};
    const Sequence sequence = random_macs(dice, seed % 2 == 0 ? "pcm-64" : "sram-edge", settings);
    const auto ideal = simulate(sequence, {input}, {.ideal = true});
    on_each_target([&] { EXPECT_TRUE(simulate(sequence, {input}) == ideal) << "seed " << seed; });
  }
}

TEST(Analog, NoiseFollowsTheSeedAndTheSampleButNotThreadsOrTheCpu) {
  Dice dice(3);
  const Sequence sequence = columns_of(dice.list<int8_t>(kRows, -127, 127), {});
  const std::vector<Bytes> inputs(6, dice.list<uint8_t>(kBytes, 0, 255));
  const auto first = simulate(sequence, inputs, {.seed = 1});
  EXPECT_NE(first[0], first[1]);
  EXPECT_NE(simulate(sequence, inputs, {.seed = 2})[0], first[0]);
  tbb::task_arena(1).execute([&] { EXPECT_EQ(simulate(sequence, inputs, {.seed = 1}), first); });
  on_each_target([&] { EXPECT_EQ(simulate(sequence, inputs, {.seed = 1}), first); });
}

TEST(Analog, ProgrammingErrorAddsUpOverRowsAndStaysFromReadToRead) {
  const Sequence sequence =
      columns_of(kFull, {"analog.device=generic", "analog.programming_error=0",
                         "analog.programming_error_proportional=0.05"});
  const SimulatorOptions options{.effects = only(&AnalogEffects::programming_error)};
  expect_normal(over_chips(sequence, kHundreds, options), kFullSum, 0.05 * kOneCell * kRootRows);
  const std::vector<int32_t> sums = sums_of(sequence, driven_at(kHundreds), options);
  EXPECT_TRUE(std::equal(sums.begin() + kCols, sums.end(), sums.begin()));
}

TEST(Analog, SmallWeightsAreStretchedOverTheCellsRange) {
  const Sequence sequence = columns_of(std::vector<int8_t>(kRows, 10),
                                       {"analog.device=generic", "analog.read_noise=0.02"});
  expect_normal(over_chips(sequence, kHundreds, {.effects = only(&AnalogEffects::read_noise)}),
                kRows * 10 * 100, 0.02 * std::numbers::sqrt2 * 10 * 100 * kRootRows);
}

TEST(Analog, EachCopyHasCellsOfItsOwn) {
  const std::vector<int32_t> sums = sums_of(columns_of(kFull, {}, 2), driven_at(kHundreds),
                                            {.effects = only(&AnalogEffects::programming_error)});
  EXPECT_FALSE(std::equal(sums.begin(), sums.begin() + kCols, sums.begin() + kPixels * kCols));
}

TEST(Analog, ReadNoiseIsFreshForEachActivationUnlessItIsHeld) {
  Settings settings{"analog.device=generic", "analog.read_noise=0",
                    "analog.read_noise_proportional=0.03"};
  const SimulatorOptions options{.effects = only(&AnalogEffects::read_noise)};
  const double deviation = 0.03 * kOneCell * kRootRows;
  const auto changes = [&] {
    const auto sums = sums_of(columns_of(kFull, settings), driven_at(kHundreds), options);
    Moments moments;
    for (size_t i = kCols; i < sums.size(); ++i) moments.add(sums[i] - sums[i - kCols]);
    return moments;
  };
  expect_normal(changes(), 0, std::numbers::sqrt2 * deviation);
  settings.emplace_back("analog.hold_read_noise=true");
  expect_normal(changes(), 0, 0);
  expect_normal(over_chips(columns_of(kFull, settings), kHundreds, options), kFullSum, deviation);
}

TEST(Analog, DriftFollowsThePowerLawAndCompensationUndoesItsMean) {
  Settings settings{"analog.device=generic", "analog.drift_exponent=0.05",
                    "analog.drift_exponent_deviation=0.01"};
  const SimulatorOptions options{.age_seconds = kDay, .effects = only(&AnalogEffects::drift)};
  const double log_age = std::log((kDay + 20) / 20), variance = std::pow(0.01 * log_age, 2);
  const double left = std::exp(-0.05 * log_age + variance / 2);  // A log-normal distribution.
  const double deviation = std::sqrt(std::expm1(variance)) * kOneCell * kRootRows;
  expect_normal(over_chips(columns_of(kFull, settings), kHundreds, options), kFullSum, deviation);
  settings.emplace_back("analog.drift_compensation=false");
  expect_normal(over_chips(columns_of(kFull, settings), kHundreds, options), left * kFullSum,
                left * deviation);
}

TEST(Analog, StuckCellsComeAtTheirRates) {
  // The first cell of a pair loses its weight if it is stuck off, and the second cancels it if on.
  const Sequence sequence = columns_of(kFull, {"analog.stuck_off=0.1", "analog.stuck_on=0.02"});
  expect_normal(over_chips(sequence, kHundreds, {.effects = only(&AnalogEffects::stuck_cells)}),
                (1 - 0.1 - 0.02) * kFullSum,
                std::sqrt(0.1 * 0.9 + 0.02 * 0.98) * kOneCell * kRootRows);
}

TEST(Analog, GainTrimRemovesTheErrorThatIsInProportionToTheWeights) {
  const Sequence sequence = columns_of(kFull, {"analog.stuck_off=0.1", "analog.gain_trim=true"});
  expect_normal(over_chips(sequence, kHundreds, {.effects = only(&AnalogEffects::stuck_cells)}),
                kFullSum, 0, 1);
}

TEST(Analog, TheAdcRoundsToItsStepsAndClips) {
  Sequence sequence = columns_of(std::vector<int8_t>(kRows, -127), {"analog.adc_bits=4"});
  sequence.program.sub_operators[0].adc_range = 14;  // Seven steps of two cells at full drive.
  const auto converted = [&](uint8_t level) {
    return sums_of(sequence, Bytes(kBytes, level), {.effects = only(&AnalogEffects::adc)})[0];
  };
  constexpr int32_t kStep = 2 * 127 * 255;
  EXPECT_EQ(converted(3), 0);            // 0.38 steps
  EXPECT_EQ(converted(21), -3 * kStep);  // 2.64 steps
  EXPECT_EQ(converted(200), -7 * kStep);
}

TEST(Analog, CanBeLimitedToOneLayer) {
  const Sequence sequence = columns_of(kFull, {});
  const Bytes input = driven_at(kHundreds);
  const std::vector<int32_t> ideal = sums_of(sequence, input, {.ideal = true});
  EXPECT_EQ(sums_of(sequence, input, {.analog_layer = 1}), ideal);
  EXPECT_NE(sums_of(sequence, input, {.analog_layer = 0}), ideal);
}

/// One column of one PCM chip, with 4-bit slices of both weights and inputs. Every cell gets draws
/// of its own at every read, and the formulas are written out once more.
double slow_pcm_column(const std::vector<int8_t>& weights, const Bytes& levels, double age,
                       std::mt19937_64& engine) {
  std::normal_distribution<double> normal;
  const double time = age + 20;
  double sum = 0;
  const auto add_cell = [&](double target, double worth, int level) {
    const double spread = (0.26348 + 1.9650 * target - 1.1731 * target * target) / 25;
    const double programmed = std::max(target + spread * normal(engine), 0.0);
    const double log_g = std::log(std::max(target, 1e-7));
    const double nu = std::abs(std::clamp(0.0244 - 0.0155 * log_g, 0.049, 0.1) +
                               std::clamp(-0.0059 - 0.0125 * log_g, 0.008, 0.045) * normal(engine));
    const double drifted = programmed * std::pow(time / 20, -nu);
    const double flicker = std::min(0.0088 / std::max(std::pow(programmed, 0.65), 1e-3), 0.2) *
                           std::sqrt(std::log((time + 250e-9) / 500e-9));
    for (const int part : {level & 0x0F, level & 0xF0}) {
      sum += worth * part * drifted * (1 + flicker * normal(engine));
    }
  };
  for (const int mask : {0x0F, 0x70}) {
    double largest = 0;
    for (const int weight : weights) largest = std::max<double>(largest, std::abs(weight) & mask);
    for (size_t row = 0; row < weights.size(); ++row) {
      const double target = (std::abs(weights[row]) & mask) / largest;
      add_cell(weights[row] > 0 ? target : 0, largest, levels[row]);
      add_cell(weights[row] < 0 ? target : 0, -largest, levels[row]);
    }
  }
  return sum;
}

TEST(Analog, AgreesWithACellByCellModel) {
  Dice dice(5);
  const std::vector<int8_t> weights = dice.list<int8_t>(kRows, -60, 127);
  const Bytes levels = dice.list<uint8_t>(kRows, 0, 255);
  const Sequence sequence = columns_of(
      weights, {"analog.cell_bits=4", "analog.input_bits=4", "analog.drift_compensation=false"});
  std::mt19937_64 engine(0);
  for (const double age : {0.0, 30 * kDay}) {
    Moments slow;
    while (slow.count < 2048) slow.add(slow_pcm_column(weights, levels, age, engine));
    expect_normal(over_chips(sequence, levels, {.age_seconds = age, .effects = {.adc = false}}),
                  slow.mean(), slow.deviation(), 1.7 * slow.deviation() / std::sqrt(slow.count));
  }
}

TEST(AdcCalibration, FitsTheRangeToTheSumsAndBeatsTheRuleWithoutData) {
  Dice dice(7);
  Sequence sequence = columns_of(dice.list<int8_t>(kRows, -127, 127), {});
  const auto small_inputs = [&] { return dice.list<uint8_t>(kBytes, 0, 20); };
  const Bytes unseen = small_inputs();
  const auto adc_error = [&] {
    const auto ideal = sums_of(sequence, unseen, {.ideal = true});
    const auto sums = sums_of(sequence, unseen, {.effects = only(&AnalogEffects::adc)});
    Moments signal, error;
    for (size_t i = 0; i < sums.size(); ++i) signal.add(ideal[i]), error.add(sums[i] - ideal[i]);
    return std::sqrt(error.squares / signal.squares);
  };
  ByteSamples none({});
  calibrate_adcs(sequence.program, none);
  const double without_data = adc_error();
  EXPECT_LT(without_data, 0.2);

  ByteSamples samples({small_inputs(), small_inputs(), small_inputs(), small_inputs()});
  calibrate_adcs(sequence.program, samples);
  EXPECT_LT(adc_error(), without_data / 4);
}

}  // namespace
}  // namespace cimc::simulation
