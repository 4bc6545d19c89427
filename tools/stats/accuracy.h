#pragma once

// What the quantizer found, for people and for programs.

#include "support/noise.h"
#include "support/text.h"
#include "tools/stats/json.h"

namespace cimc::inline tools {

void add_quantization_rows(Table& table, const QuantizationReport& report, bool analog);

/// The members that the statistics' object has for it.
Json quantization_json(const QuantizationReport& report);

}  // namespace cimc::inline tools
