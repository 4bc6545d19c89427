#pragma once

#include "frontend/lower/lowering.h"

namespace cimc::inline frontend::importer {

/// For a light node that reads a host step's result: whether it is as accurate on the accelerator,
/// and spares the default host time there. The import does not know the target.
bool is_cheaper_on_accelerator(const Lowering& lowering, const Node& node);

}  // namespace cimc::inline frontend::importer
