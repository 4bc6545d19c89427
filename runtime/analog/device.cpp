#include "runtime/analog/device.h"

#include <array>
#include <functional>

#include "support/error.h"

namespace cimc::inline runtime {
namespace {

constexpr double kFirstRead = 20;  // Seconds from programming to age 0, as in AIHWKit.

struct Figures {
  double error = 0, deviation = 0;
  double aging_error = 0, aging_deviation = 0;  // What age adds to those.
  double exponent = 0, exponent_deviation = 0;
  double read_deviation = 0;
};

Figures generic(const Analog& analog, double g) {
  return {
      .deviation = std::hypot(analog.programming_error, analog.programming_error_proportional * g),
      .exponent = analog.drift_exponent,
      .exponent_deviation = analog.drift_exponent_deviation,
      .read_deviation = analog.read_noise_proportional * g};
}

/// The constants are those of PCMLikeNoiseModel in IBM's AIHWKit (inference/noise/pcm.py), which
/// follows Nandakumar et al., ICECS 2019.
Figures pcm(double g, double age) {
  constexpr double kMaxMicrosiemens = 25, kReadSeconds = 250e-9;
  const double log_g = std::log(std::max(g, 1e-7));
  const double flicker = std::min(0.0088 / std::max(std::pow(g, 0.65), 1e-3), 0.2);
  const double log_time = std::log((age + kFirstRead + kReadSeconds) / (2 * kReadSeconds));
  return {.deviation = std::max(0.26348 + 1.9650 * g - 1.1731 * g * g, 0.0) / kMaxMicrosiemens,
          .exponent = std::clamp(0.0244 - 0.0155 * log_g, 0.049, 0.1),
          .exponent_deviation = std::clamp(-0.0059 - 0.0125 * log_g, 0.008, 0.045),
          .read_deviation = g * flicker * std::sqrt(log_time)};
}

/// Fits to 40 nm SONOS cells, in nanoamperes, from Sandia's CrossSim (devices/custom/SONOS.py),
/// which has them from Agrawal et al., IEDM 2022.
struct SonosDay {
  double spread, knee;           // deviation = spread * (1 - exp(-current / knee))
  std::array<double, 11> drift;  // A polynomial in the target current, lowest power first.
};
// clang-format off
constexpr SonosDay kSonosDays[] = {
    {19.88665, 176.3115, {}},
    {25.59102, 186.85544, {1.72684e-01, 5.72552e-02, -6.85715e-04, 3.50271e-06, -9.37682e-09,
      1.40575e-11, -1.19803e-14, 5.41293e-18, -8.85448e-22, -1.66869e-25, 5.95180e-29}},
    {28.72753, 193.56834, {2.50712e-01, 6.62195e-02, -6.83218e-04, 2.99442e-06, -6.78255e-09,
      7.70482e-12, -3.04983e-15, -2.15919e-18, 2.94617e-21, -1.23359e-24, 1.85329e-28}},
    {31.04318, 198.90332, {-1.75300e-02, 9.76883e-02, -9.63791e-04, 4.55551e-06, -1.22391e-08,
      1.93786e-11, -1.85899e-14, 1.07659e-17, -3.58211e-21, 5.96785e-25, -3.30410e-29}},
    {33.76214, 204.77023, {4.03338e-02, 1.03111e-01, -1.04740e-03, 4.83961e-06, -1.28132e-08,
      1.99484e-11, -1.85139e-14, 1.00008e-17, -2.84944e-21, 3.01008e-25, 1.18747e-29}},
    {34.57909, 207.34309, {3.19927e-01, 1.06596e-01, -1.04054e-03, 4.50290e-06, -1.10352e-08,
      1.56477e-11, -1.27592e-14, 5.45513e-18, -7.26841e-22, -2.43893e-25, 7.14608e-29}}};
// clang-format on

constexpr size_t kLastDay = std::size(kSonosDays) - 1;
constexpr double kMaxCurrent = 1600;

/// Linear between the days that were measured. Beyond the last, it goes on in the logarithm of time
/// at the rate from the first day to the last.
template <class Measure>
double at_day(double day, Measure measure) {
  if (day >= kLastDay) {
    return std::lerp(measure(kSonosDays[1]), measure(kSonosDays[kLastDay]),
                     std::log(day) / std::log(kLastDay));
  }
  const auto before = static_cast<size_t>(day);
  return std::lerp(measure(kSonosDays[before]), measure(kSonosDays[before + 1]),
                   day - static_cast<double>(before));
}

/// Beyond the last day the whole curve grows as the largest cell's drift does. Taken each on its
/// own, the cells near a zero of the fits would turn round.
double sonos_drift(double target, double day) {
  if (day > kLastDay && target != kMaxCurrent) {
    return sonos_drift(target, kLastDay) * sonos_drift(kMaxCurrent, day) /
           sonos_drift(kMaxCurrent, kLastDay);
  }
  return at_day(day, [&](const SonosDay& fit) {
    return std::ranges::fold_right(fit.drift, 0.0,
                                   [&](double c, double higher) { return c + target * higher; });
  });
}

Figures sonos(double g, double age) {
  const auto saturating = [](double current, double spread, double knee) {
    return -spread * std::expm1(-std::max(current, 0.0) / knee) / kMaxCurrent;
  };
  const double day = age / 86400, target = std::min(g, 1.0) * kMaxCurrent;
  const double drift = sonos_drift(target, day);
  const double fresh = saturating(target, kSonosDays[0].spread, kSonosDays[0].knee);
  const double aged = saturating(target + drift, at_day(day, std::mem_fn(&SonosDay::spread)),
                                 at_day(day, std::mem_fn(&SonosDay::knee)));
  return {.deviation = fresh,
          .aging_error = drift / kMaxCurrent,
          .aging_deviation = aged - fresh,
          .read_deviation = saturating(g * kMaxCurrent, 12.58037, 215.36557)};
}

Figures measured(const Analog& analog, double g) {
  const std::vector<double>& targets = analog.table_conductance;
  const double range = targets.back() - targets.front();
  const double target = targets.front() + std::min(g, 1.0) * range;
  const size_t above =
      std::upper_bound(targets.begin() + 1, targets.end() - 1, target) - targets.begin();
  const double share = (target - targets[above - 1]) / (targets[above] - targets[above - 1]);
  const auto read_off = [&](const std::vector<double>& column, double otherwise) {
    return column.empty() ? otherwise : std::lerp(column[above - 1], column[above], share);
  };
  return {.error = (read_off(analog.table_mean, target) - target) / range,
          .deviation = read_off(analog.table_deviation, 0) / range,
          .exponent = analog.drift_exponent,
          .exponent_deviation = analog.drift_exponent_deviation,
          .read_deviation = read_off(analog.table_read_noise, 0) / range};
}

Figures figures(const Analog& analog, double g, double age) {
  if (analog.device == "generic") return generic(analog, g);
  if (analog.device == "pcm") return pcm(g, age);
  if (analog.device == "sonos") return sonos(g, age);
  ensure(analog.device == "table", "an unknown analog device");
  return measured(analog, g);
}

CellStatistics scaled(const Figures& f, const Analog& analog) {
  const double fresh = analog.programming_scale, aging = analog.drift_scale;
  return {static_cast<float>(fresh * f.error),
          static_cast<float>(fresh * f.deviation),
          static_cast<float>(fresh * f.error + aging * f.aging_error),
          static_cast<float>(fresh * f.deviation + aging * f.aging_deviation),
          static_cast<float>(aging * f.exponent),
          static_cast<float>(aging * f.exponent_deviation),
          static_cast<float>(analog.read_noise_scale * f.read_deviation)};
}

}  // namespace

Device::Device(const Analog& analog, double age_seconds)
    : log_age_(static_cast<float>(std::log1p(age_seconds / kFirstRead))) {
  for (int64_t step = 0; step <= kLast; ++step) {
    const double g = static_cast<double>(step) / kSteps;
    const CellStatistics& s = curve_.emplace_back(scaled(figures(analog, g, age_seconds), analog));
    has_spread_ |= s.deviation != 0 || s.aged_deviation != 0;
    has_power_law_ |= age_seconds > 0 && (s.exponent != 0 || s.exponent_deviation != 0);
  }
  if (analog.device == "generic") {
    fixed_read_variance_ =
        static_cast<float>(std::pow(analog.read_noise_scale * analog.read_noise, 2));
  } else if (analog.device == "table") {
    const std::vector<double>& targets = analog.table_conductance;
    floor_ = static_cast<float>(targets.front() / (targets.front() - targets.back()));
  }
}

}  // namespace cimc::inline runtime
