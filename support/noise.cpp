#include "support/noise.h"

#include <limits>

namespace cimc::inline support {

double to_decibels(double signal, double noise) {
  if (noise == 0) return std::numeric_limits<double>::infinity();
  const double ratio = 10 * std::log10(signal / noise);
  return ratio > kWorstDecibels ? ratio : kWorstDecibels;
}

void NoiseMeter::add(const Tensor& want, const Tensor& got) {
  const Tensor wide_want = cast(want, DType::kFloat64), wide_got = cast(got, DType::kFloat64);
  const auto wanted = wide_want.as<double>(), given = wide_got.as<double>();
  const bool alike = want.shape == got.shape;
  for (size_t i = 0; i < wanted.size(); ++i) add(wanted[i], alike ? given[i] : 0);
}

}  // namespace cimc::inline support
