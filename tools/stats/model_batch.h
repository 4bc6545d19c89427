#pragma once

#include <cstdint>

#include "machine/format/program.h"

namespace cimc::inline tools {

/// The samples in one run of the source model: the size of its fixed batch, or 1.
int64_t model_batch(const Program& program);

}  // namespace cimc::inline tools
