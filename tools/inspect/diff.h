#pragma once

#include <string>

#include "tools/stats/statistics.h"

namespace cimc::inline tools {

struct DiffFiles {
  std::string before, after;
};

/// The totals, then each layer whose cost or plan differs. Layers are paired by name.
std::string diff_text(const Statistics& before, const Statistics& after, const DiffFiles& files);

/// The same, for every layer.
std::string diff_json(const Statistics& before, const Statistics& after, const DiffFiles& files);

}  // namespace cimc::inline tools
