#include "tools/stats/accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "support/error.h"
#include "support/text.h"

namespace cimc::inline tools {

void NoiseMeter::add(const Tensor& want, const Tensor& got) {
  const Tensor wide_want = cast(want, DType::kFloat64), wide_got = cast(got, DType::kFloat64);
  const auto wanted = wide_want.as<double>(), given = wide_got.as<double>();
  const bool alike = want.shape == got.shape;
  for (size_t i = 0; i < wanted.size(); ++i) add(wanted[i], alike ? given[i] : 0);
}

double NoiseMeter::decibels() const {
  return noise == 0 ? std::numeric_limits<double>::infinity() : 10 * std::log10(signal / noise);
}

}  // namespace cimc::inline tools
