#pragma once

#include "machine/target/target.h"

namespace cimc::inline machine {

/// Fills in the target's table of costs, and the keys that it leaves out. A key that it gives is
/// used as it stands.
void derive_costs(Target& target);

}  // namespace cimc::inline machine
