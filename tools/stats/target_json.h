#pragma once

#include "machine/target/target.h"
#include "tools/stats/json.h"

namespace cimc::inline tools {

/// Every key as `--set` spells it, given or derived, and then the costs of the chip and one array.
Json target_json(Target target);

}  // namespace cimc::inline tools
