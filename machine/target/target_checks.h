#pragma once

// What the range of each key alone cannot check. All of these throw Error.

#include <string_view>

#include "machine/target/target.h"

namespace cimc::inline machine {

/// That the given keys agree with each other.
void check_consistency(const Target& target, std::string_view where);

/// That the times and rates, once they are in cycles, are in the ranges of those keys.
void check_derived(Target& target, std::string_view where);

/// That programs can be compiled and run for it. More chips can be priced than programmed.
void check_programmable(const Target& target);

}  // namespace cimc::inline machine
