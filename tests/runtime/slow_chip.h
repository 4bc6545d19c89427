#pragma once

#include <cstdint>
#include <vector>

#include "machine/format/program.h"

namespace cimc::simulation {

/// The DRAM after a program of one segment ran on `dram`. It follows the words of machine/isa/isa.h
/// cell by cell and element by element, and shares no code with the simulator.
std::vector<uint8_t> run_slowly(const Program& program, std::vector<uint8_t> dram);

}  // namespace cimc::simulation
