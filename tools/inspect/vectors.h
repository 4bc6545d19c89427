#pragma once

#include <functional>
#include <string>

#include "support/files.h"
#include "tools/driver.h"

namespace cimc::inline tools {

/// Test vectors for hardware verification: the image, the weights, and the memories before and
/// after each segment, for the first run of the program on `inputs`. Each is a file for Verilog's
/// $readmemh, which `open` provides by name.
void write_vectors(const CompiledModel& model, const Data& inputs, const RunOptions& options,
                   const std::function<OutputFile&(const std::string&)>& open);

/// Whether `write_vectors` gives this name to a file for some program.
bool is_vector_file(const std::string& name);

}  // namespace cimc::inline tools
