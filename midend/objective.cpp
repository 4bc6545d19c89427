#include "midend/objective.h"

#include <algorithm>

#include "midend/tuning.h"

namespace cimc::inline midend {

Score::Score(Objective objective, const Cost& typical, const Target& target) {
  constexpr double kOutweighs = 1e4;  // Time then only breaks ties.
  const double leakage = target.costs.leakage_per_cycle;
  const double energy = typical.energy + leakage * typical.cycles;
  // At this rate a hundredth of the energy is worth a hundredth of the time.
  const double par = energy > 0 ? typical.cycles / energy : 0;
  per_picojoule_ = tuning::kEnergyUnderLatency * par;
  switch (objective) {
    case Objective::kLatency:
      per_feature_byte_ =
          tuning::kWorthOfSpills * typical.cycles / std::max(typical.feature_bytes, 1.0);
      break;
    case Objective::kEdp:
      per_picojoule_ = par;
      break;
    case Objective::kEnergy:
      per_picojoule_ = kOutweighs * par;
      break;
    case Objective::kTraffic:
      per_byte_ = kOutweighs / target.dram.bytes_per_cycle;
      break;
    case Objective::kActivations:
      per_activation_ = kOutweighs * static_cast<double>(target.array.activation_cycles);
      break;
  }
  per_cycle_ += per_picojoule_ * leakage;
  per_code_byte_ =
      tuning::kWorthOfControlMemory * typical.cycles / static_cast<double>(target.control_bytes());
}

}  // namespace cimc::inline midend
