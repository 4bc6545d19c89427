#pragma once

#include "machine/target/target.h"

namespace cimc::inline machine {

/// Whether a cell that holds zero adds errors. A flash cell's follow its current, which is then
/// nil.
inline bool zero_cells_are_noisy(const Analog& analog) { return analog.device != "sonos"; }

}  // namespace cimc::inline machine
