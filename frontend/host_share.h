#pragma once

#include "frontend/float_graph.h"

namespace cimc::inline frontend {

/// Warns of the share of the model's products that host steps do, if they do any.
void warn_of_host_products(const FloatNetwork& network);

}  // namespace cimc::inline frontend
