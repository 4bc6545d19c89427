#pragma once

#include <string>

#include "tools/driver.h"

namespace cimc::inline tools {

/// One HTML page that loads nothing else.
std::string report_page(const CompiledModel& model);

/// The layer table. No name can become a formula in a spreadsheet.
std::string layer_csv(const Statistics& statistics);

}  // namespace cimc::inline tools
