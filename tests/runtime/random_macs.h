#pragma once

#include <string>
#include <vector>

#include "runtime/sequence.h"

namespace cimc::simulation {

inline constexpr int64_t kMacInputBytes = 16 << 10;

/// A random tile, cut into random sub-operators, swept over two blocks in turn. The output is the
/// int32 sums. The weights are written, or preloaded if the target is programmed once.
Sequence random_macs(Dice& dice, const std::string& target, std::vector<std::string> settings = {});

}  // namespace cimc::simulation
