#pragma once

#include <span>
#include <string>

#include "machine/target/target.h"

namespace cimc::inline tools {

/// Warns of what is valid but probably a slip, in `target` or the `settings` that made it.
void advise_on_target(const Target& target, std::span<const std::string> settings);

}  // namespace cimc::inline tools
