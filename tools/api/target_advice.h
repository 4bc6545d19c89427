#pragma once

#include <span>
#include <string>

#include "machine/target/target.h"

namespace cimc::inline tools {

/// Warns if `settings` size the arrays of `target`, but leave the block of an activation smaller.
void warn_of_unchanged_block(const Target& target, std::span<const std::string> settings);

}  // namespace cimc::inline tools
