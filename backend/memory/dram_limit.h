#pragma once

#include <cstdint>

#include "ir/graph.h"

namespace cimc::inline backend {

/// Throws the error for features that take `bytes` of DRAM at once, more than have addresses.
[[noreturn]] void refuse_dram(int64_t bytes);

/// Throws if `bytes` of weights are more than have addresses.
void check_weights_fit_dram(int64_t bytes);

/// Refuses a network whose weights, or whose inputs and outputs alone, take too much, before a
/// search is spent on it.
void check_could_fit_dram(const Network& network, int64_t batch);

}  // namespace cimc::inline backend
