#pragma once

#include <cstdint>
#include <expected>
#include <vector>

#include "backend/emit/build_nests.h"

namespace cimc::inline backend {

/// A plan's code, in a program that can be timed. It has no weights and no host steps yet.
struct Emitted {
  ProgramParts parts;
  std::vector<GraphCode> graphs;  // Without their nests.
};

/// The DRAM that the features of the plan's largest segment take. No code is written for it.
int64_t dram_bytes(const Plan& plan);

/// If the holes between the plan's buffers defeat it, gives the bytes of SRAM that were missing.
std::expected<Emitted, int64_t> emit(const Plan& plan, const Program& empty);

/// Adds what only the chosen plan needs: weights, host steps and debug information. `planned` is
/// the plan's network, and `source` the one with the weights and the host's models.
Program complete(Emitted emitted, const Plan& plan, const Network& planned, const Network& source);

}  // namespace cimc::inline backend
