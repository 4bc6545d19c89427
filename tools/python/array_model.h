#pragma once

#include <nanobind/nanobind.h>

namespace cimc::inline tools {

/// The array's formulas under other constants, so that the silicon benchmark fits the real ones.
void bind_array_model(nanobind::module_& m);

}  // namespace cimc::inline tools
