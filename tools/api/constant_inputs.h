#pragma once

// The inputs that --constant has fixed. A program remembers them, so that `check` can fix them too.

#include <vector>

#include "frontend/import.h"
#include "tools/driver.h"

namespace cimc::inline tools {

using ConstantInputs = std::vector<DebugInfo::ConstantInput>;

ConstantInputs constant_inputs(const QuantizeOptions& options);

void make_constants(SourceModel& source, const ConstantInputs& constants);

/// Refuses an .npz that gives such an input another value, which would be ignored. Of a folder, it
/// looks at the first.
void refuse_other_values(const Data& data, const ConstantInputs& constants);

}  // namespace cimc::inline tools
